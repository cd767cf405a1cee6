"""Takes a model through training steps, and saves and restores all that training changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.table import Table
from a2dcdr.errors import UserError
from a2dcdr.model.averaging import newest_share
from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.network import ClickNetwork
from a2dcdr.model.objective import A2DCDR, Step, step_spec

# The auxiliary losses change slowly, so they are applied on every few steps, that many times as
# strongly.
_REGULARISE_EVERY = 8
_REMEMBERED_STEPS = 2000.0


class Trainer:
    """`model` takes the steps. `served` is the average of its network, which makes predictions."""

    def __init__(self, description: ModelDescription, row_count: int) -> None:
        keras.utils.set_random_seed(description.settings.seed)
        self.model = A2DCDR(description, row_count, name="a2dcdr")
        self.served = ClickNetwork(description, name="served")
        spec = step_spec(description)
        self._predict = _trace(self._averaged_prediction, spec.rows, spec.batch)
        self._full_step = _trace(lambda step: self._train(step, _REGULARISE_EVERY), spec)
        self._click_step = _trace(lambda step: self._train(step, 0), spec)
        self._terms: dict[str, list[float]] = defaultdict(list)

    def continue_from(self, files: VersionFiles, rows: Table, keys: Array) -> None:
        """Takes up a version's weights and optimizer state, and its rows of the working keys."""
        ours = self.model.rows
        names = {v.name for v in self._variables()} - {v.name for v in ours.variables}
        with np.load(files.training_state) as state:
            self.restore({name: state[name] for name in names.intersection(state)})
        self.model.earlier_steps.assign(self.steps)
        positions, found = rows.find(keys)
        for name in ("values", "squares"):
            stored = rows.take(name, positions[found]).astype(np.float32)
            getattr(ours, name).scatter_update(tf.IndexedSlices(stored, np.flatnonzero(found)))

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

    def settle(self) -> None:
        """Ends training by replacing the rows with their averages."""
        rows = self.model.rows
        rows.values.assign(rows.averaged(tf.range(rows.values.shape[0]), self.model.own_steps()))
        rows.lag.assign(tf.zeros_like(rows.lag))

    def state(self) -> dict[str, Array]:
        """Weights, rows, their averages and both optimizers' state, by name."""
        return {variable.name: variable.numpy() for variable in self._variables()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Sets the variables that `state` names."""
        variables = {variable.name: variable for variable in self._variables()}
        for name, value in state.items():
            variables[name].assign(value)

    def _variables(self) -> list[tf.Variable]:
        return [*self.model.variables, *self.served.variables, *self.model.optimizer.variables()]

    def _train(self, step: Step, regularise: float) -> dict[str, tf.Tensor]:
        terms = self.model.train_step(step, regularise)
        # The dense average spans runs, so that a small day moves the served weights only a little.
        remembered = tf.minimum(tf.cast(self.model.earlier_steps, tf.float32), _REMEMBERED_STEPS)
        share = newest_share(remembered + self.model.own_steps())
        for mean, live in zip(
            self.served.trainable_weights, self.model.network.trainable_weights, strict=True
        ):
            mean.assign_add(share * (live - mean))
        return terms

    def _averaged_prediction(self, rows: tf.Tensor, batch: Batch) -> dict[str, tf.Tensor]:
        return self.served.predict(self.model.rows.averaged(rows, self.model.own_steps()), batch)


def load_network(files: VersionFiles) -> ClickNetwork:
    """A version's network, with the weights that it serves."""
    description = ModelDescription.read(files.description)
    network, spec = ClickNetwork(description, name="served"), step_spec(description)
    _trace(network.predict, tf.TensorSpec([None, network.width]), spec.batch)
    with np.load(files.training_state) as state:
        for variable in network.variables:
            variable.assign(state[variable.name])
    return network


def _trace(function: Callable[..., Any], *specs: Any) -> Callable[..., dict[str, tf.Tensor]]:
    # Nothing here needs AutoGraph, and converting Keras takes it many seconds.
    return tf.function(function, autograph=False).get_concrete_function(*specs)
