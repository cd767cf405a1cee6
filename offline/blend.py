"""A small network that corrects the graph's logit with co-occurrence features."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.co_occurrence import CoOccurrence
from a2dcdr.offline.interactions import Graph
from a2dcdr.offline.network import Snapshot
from a2dcdr.offline.ranking import NO_ITEM, Scorer, chunks

_HIDDEN_UNITS = 32
_BATCH_ROWS = 64
_EPOCHS = 6
_LEARNING_RATE = 0.01
_MIN_SPREAD = 0.3  # Keeps a feature that is rarely set from being blown up.


def _describer(snapshots: Sequence[Snapshot], graph: Graph, domain: int) -> Scorer:
    """Gives [rows, candidates, features], of which the first is the graph's logit."""
    evidence = CoOccurrence(graph, domain)

    def describe(users: Array, candidates: Array) -> Array:
        parts = snapshots[domain].features(users, candidates) + evidence.features(users, candidates)
        parts.append(np.array([domain], np.float32))
        shape = candidates.shape
        return np.concatenate([np.broadcast_to(x, (*shape, x.shape[-1])) for x in parts], axis=2)

    return describe


class Blend:
    """`values` are the features' means and spreads, and then the weights."""

    def __init__(self, values: Sequence[Array]) -> None:
        self._mean, self._spread = (value.astype(np.float32) for value in values[:2])
        self._weights = [tf.Variable(value, dtype=tf.float32) for value in values[2:]]
        self._spec = tf.TensorSpec([None, None, len(self._mean)])

    @property
    def values(self) -> list[Array]:
        return [self._mean, self._spread, *(weight.numpy() for weight in self._weights)]

    @classmethod
    def learn(
        cls,
        snapshots: Sequence[Snapshot],
        graph: Graph,
        questions: Sequence[tuple[Array, Array]],
        random: np.random.Generator,
    ) -> "Blend":
        """Learns on held-out interactions, where the logit is only as good as it will be in use.

        Takes each domain's held-out users and their candidates, with the answer first.
        """
        described, padding = [], []
        for domain, (users, candidates) in enumerate(questions):
            describe = _describer(snapshots, graph, domain)
            described += [describe(users[r], candidates[r]) for r in chunks(*candidates.shape)]
            padding.append(np.where(candidates == NO_ITEM, np.float32(-1e9), np.float32(0)))
        features = np.concatenate(described)
        del described
        sample = features[:, :16].reshape(-1, features.shape[2]).astype(np.float64)
        width = features.shape[2]
        start = random.normal(0, width**-0.5, (width, _HIDDEN_UNITS))
        zeros = [np.zeros(shape) for shape in [(_HIDDEN_UNITS,), (_HIDDEN_UNITS, 1), (width, 1)]]
        blend = cls([sample.mean(0), sample.std(0).astype(np.float32) + _MIN_SPREAD, start, *zeros])
        blend._fit(features, np.concatenate(padding), random)
        return blend

    def _logits(self, features: tf.Tensor) -> tf.Tensor:
        kernel, bias, final, linear = self._weights
        flat = tf.reshape(features, [-1, features.shape[2]])
        # Standardising is folded into the weights, which are far smaller than the features.
        kernel, linear = kernel / self._spread[:, None], linear / self._spread[:, None]
        bias = bias - tf.linalg.matvec(kernel, self._mean, transpose_a=True)
        hidden = tf.nn.relu(tf.nn.bias_add(flat @ kernel, bias))
        correction = hidden @ final + flat @ (linear + tf.eye(features.shape[2], 1))
        return tf.reshape(correction, tf.shape(features)[:2])

    def _fit(self, features: Array, padding: Array, random: np.random.Generator) -> None:
        batches = -(-len(features) // _BATCH_ROWS)
        rate = keras.optimizers.schedules.PolynomialDecay(_LEARNING_RATE, batches * _EPOCHS, 0.0)
        optimizer = keras.optimizers.legacy.Adam(rate)

        @tf.function(input_signature=[self._spec, tf.TensorSpec([None, None])], autograph=False)
        def step(features: tf.Tensor, padding: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                logits = self._logits(features) + padding
                loss = -tf.reduce_mean(tf.nn.log_softmax(logits)[:, 0])
            gradients = tape.gradient(loss, self._weights)
            optimizer.apply_gradients(zip(gradients, self._weights, strict=True))

        for _ in range(_EPOCHS):
            for rows in np.array_split(random.permutation(len(features)), batches):
                step(features[rows], padding[rows])

    def scorers(self, snapshots: Sequence[Snapshot], graph: Graph) -> list[Scorer]:
        """Corrects a network that was trained in the same way, on any graph."""
        logits = tf.function(self._logits, input_signature=[self._spec], autograph=False)

        def corrected(describe: Scorer) -> Scorer:
            return lambda users, candidates: logits(describe(users, candidates)).numpy()

        return [corrected(_describer(snapshots, graph, domain)) for domain in range(len(graph))]
