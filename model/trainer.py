"""Takes a model through training steps, and saves and restores all that training changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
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
from a2dcdr.model.embedding_rows import EmbeddingRows
from a2dcdr.model.network import ClickNetwork
from a2dcdr.model.objective import A2DCDR, Step, step_spec
from a2dcdr.model.strategy import Strategy, Terms, replica_number

# The auxiliary losses change slowly, so they are applied on every few steps, that many times as
# strongly.
_REGULARISE_EVERY = 8
_REMEMBERED_STEPS = 2000.0


class Trainer:
    """`model` takes the steps. `served` is the average of its network, which makes predictions.

    `served` stays in this process under any strategy, so its export names no other device.
    """

    def __init__(
        self, description: ModelDescription, row_count: int, strategy: Strategy | None = None
    ) -> None:
        keras.utils.set_random_seed(description.settings.seed)
        self._strategy = strategy = strategy or Strategy()
        self.rows = EmbeddingRows(row_count, description.settings, strategy.row_devices)
        self.served = ClickNetwork(description, name="served")
        self._predict = _trace_prediction(self.served, description)
        parts = (step_spec(description),) * strategy.replicas
        with strategy.distribution.scope():
            self.model = A2DCDR(description, self.rows, name="a2dcdr")
            self._full_step = _trace(lambda step: self._train(step, _REGULARISE_EVERY), parts)
            self._click_step = _trace(lambda step: self._train(step, 0), parts)
        self._steps = 0  # Started ones. The optimizer counts those that have ended.
        self._terms: dict[str, list[float]] = defaultdict(list)

    def continue_from(self, files: VersionFiles, rows: Table, keys: Array) -> None:
        """Takes up a version's weights and optimizer state, and its rows of the working keys."""
        with np.load(files.training_state) as state:
            self.restore(state)
        self.model.earlier_steps.assign(self._steps)
        self.rows.take_up(rows, keys)

    def step(self, *parts: Step) -> None:
        """Starts a step, which has a part for each replica. Only `finish` is sure to end it."""
        function = self._click_step if self._steps % _REGULARISE_EVERY else self._full_step
        self._steps += 1
        self._note(self._strategy.start(function, parts))

    def finish(self) -> None:
        self._note(self._strategy.finish())

    def _note(self, results: list[Terms]) -> None:
        for terms in map(dict, results):
            if not np.isfinite(terms.pop("loss")):
                raise UserError(
                    f"Training diverged at step {self._steps:,}: the loss is not finite. "
                    "Lower training.learning_rate and training.row_learning_rate."
                )
            for name, value in terms.items():
                self._terms[name].append(float(value))

    def mean_losses(self) -> dict[str, float]:
        """Each loss term's mean since this was last asked."""
        means = {name: float(np.mean(values)) for name, values in self._terms.items()}
        self._terms.clear()
        return means

    def served_rows(self, positions: Array, row_type: str) -> Array:
        """The rows' averages."""
        return self.rows.averaged(positions, self.model.own_steps()).numpy().astype(row_type)

    def predict(self, rows: Array, batch: Batch, row_type: str = "float32") -> dict[str, Array]:
        values = self.served_rows(rows, row_type).astype(np.float32)
        return {name: value.numpy() for name, value in self._predict(values, batch).items()}

    def state(self) -> dict[str, Array]:
        """The dense weights, their average and their optimizer's state, by name."""
        return {variable.name: variable.numpy() for variable in self._variables()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Sets the variables that `state` names. A run may have losses that its parent had not."""
        for variable in self._variables():
            if variable.name in state:
                variable.assign(state[variable.name])
        self._steps = int(self.model.optimizer.iterations.numpy())

    def _variables(self) -> list[tf.Variable]:
        return [*self.model.variables, *self.served.variables, *self.model.optimizer.variables()]

    def _train(self, parts: Sequence[Step], regularise: float) -> dict[str, tf.Tensor]:
        distribution = self._strategy.distribution
        terms = distribution.run(lambda: self.model.train_step(parts[replica_number()], regularise))
        # The dense average spans runs, so that a small day moves the served weights only a little.
        remembered = tf.minimum(tf.cast(self.model.earlier_steps, tf.float32), _REMEMBERED_STEPS)
        share = newest_share(remembered + self.model.own_steps())
        for mean, live in zip(
            self.served.trainable_weights, self.model.network.trainable_weights, strict=True
        ):
            with tf.device(mean.device):
                mean.assign_add(share * (live - mean))
        return {name: distribution.reduce("MEAN", value, None) for name, value in terms.items()}


def load_network(files: VersionFiles) -> ClickNetwork:
    """A version's network, with the weights that it serves."""
    description = ModelDescription.read(files.description)
    network = ClickNetwork(description, name="served")
    _trace_prediction(network, description)
    with np.load(files.training_state) as state:
        for variable in network.variables:
            variable.assign(state[variable.name])
    return network


def _trace_prediction(network: ClickNetwork, description: ModelDescription) -> Any:
    """Also makes the network's weights."""
    specs = tf.TensorSpec([None, network.width]), step_spec(description).batch
    return _trace(lambda rows, batch: network.predict(rows, batch), *specs)


def _trace(function: Callable[..., Any], *specs: Any) -> Callable[..., dict[str, tf.Tensor]]:
    # Nothing here needs AutoGraph, and converting Keras takes it many seconds.
    return tf.function(function, autograph=False).get_concrete_function(*specs)
