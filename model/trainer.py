"""Takes a model through training steps, and saves and restores all that training changes."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError
from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.objective import A2DCDR, Step, step_spec

# The auxiliary losses cost as much as the rest of a step and change slowly, so they are applied on
# every few steps, that many times as strongly.
_REGULARISE_EVERY = 8


class Trainer:
    def __init__(self, description: ModelDescription, row_count: int) -> None:
        keras.backend.clear_session()  # Initial weights must not depend on earlier models.
        keras.utils.set_random_seed(description.settings.seed)
        self.model = model = A2DCDR(description, row_count)
        spec = step_spec(description)

        # AutoGraph is off: nothing here needs it, and converting Keras takes it many seconds.
        def traced(function, *specs):  # type: ignore[no-untyped-def]
            return tf.function(function, autograph=False).get_concrete_function(*specs)

        self._full_step = traced(lambda step: model.train_step(step, _REGULARISE_EVERY), spec)
        self._click_step = traced(lambda step: model.train_step(step, 0), spec)
        self._predict = traced(
            lambda rows, batch: model.network.predict(model.rows(rows), batch),
            spec.rows,
            spec.batch,
        )
        self._terms: dict[str, list[float]] = defaultdict(list)

    @property
    def steps(self) -> int:
        return int(self.model.optimizer.iterations)

    def step(self, step: Step) -> None:
        regularise = self.steps % _REGULARISE_EVERY == 0
        terms = (self._full_step if regularise else self._click_step)(step)
        if not np.isfinite(terms.pop("loss")):
            raise UserError(
                f"Training diverged at step {self.steps:,}: the loss is not finite. "
                "Lower training.learning_rate and training.row_learning_rate."
            )
        for name, value in terms.items():
            self._terms[name].append(float(value))

    def mean_losses(self) -> dict[str, float]:
        """Each loss term's mean since this was last asked."""
        means = {name: float(np.mean(values)) for name, values in self._terms.items()}
        self._terms.clear()
        return means

    def predict(self, rows: Array, batch: Batch) -> dict[str, Array]:
        return {name: value.numpy() for name, value in self._predict(rows, batch).items()}

    def state(self) -> dict[str, Array]:
        """Weights, rows and both optimizers' state, by name."""
        return {variable.name: variable.numpy() for variable in self._variables()}

    def restore(self, state: Mapping[str, Array]) -> None:
        for variable in self._variables():
            variable.assign(state[variable.name])

    def _variables(self) -> list[tf.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables()]
