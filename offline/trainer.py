"""Trains one network on one graph."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.errors import UserError
from a2dcdr.offline.batches import Batch, Sampler, batch_spec
from a2dcdr.offline.interactions import Graph
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.objective import Objective
from a2dcdr.offline.settings import GraphSettings


class Trainer:
    def __init__(
        self, graph: Graph, settings: GraphSettings, seed: int, target: int | None = None
    ) -> None:
        keras.utils.set_random_seed(seed)
        self._random = np.random.default_rng(seed)
        self.network = GraphNetwork(graph, settings, self._random)
        self._objective = Objective(self.network, target)
        self._samplers = [Sampler(matrix, settings, self._random) for matrix in graph]
        self._users = graph[0].shape[0]
        self._probes = min(self._users, settings.auxiliary_users)
        self._optimizer = keras.optimizers.legacy.Adam(settings.learning_rate)
        signature = [[batch_spec(settings)] * len(graph), tf.TensorSpec([self._probes], tf.int64)]
        self._compiled = tf.function(self._take_step, input_signature=signature, autograph=False)

    def train(self, steps: int) -> None:
        for _ in range(steps):
            probes = self._random.choice(self._users, self._probes, replace=False)
            # The first step makes the variables. Inside a graph, that would take a second trace.
            step = self._compiled if self._optimizer.variables() else self._take_step
            if not np.isfinite(step([sampler.draw() for sampler in self._samplers], probes)):
                raise UserError("The loss is no longer finite. Lower the setting learning_rate.")

    def _take_step(self, batches: Sequence[Batch], probes: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.add_n(list(self._objective.terms(batches, probes).values()))
        variables = self._objective.variables
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, variables))
        self._optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return loss
