import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.shapes import check_shapes


@keras.saving.register_keras_serializable("a2dcdr")
class TAFC(keras.layers.Layer):
    """Target-aware feature combination: scores items against a user (equations 9 and 10).

    Each item weighs the user's representations for itself. The weights and the final score use the
    same dot products, so the fused user vector is never built.

    Args:
        target_aware: False sums the representations instead, as the paper's ablation does.

    Call arguments:
        users: [batch, representations, width].
        items: [batch, candidates, width], or [candidates, width] if the batch shares them.

    Returns logits, [batch, candidates].
    """

    def __init__(self, target_aware: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_aware = target_aware

    def call(self, users: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        shared = len(items.shape) == 2
        check_shapes(
            "TAFC",
            users=(users, "batch representations width"),
            items=(items, "candidates width" if shared else "batch candidates width"),
        )
        # With the representations on the first axis, the softmax is arithmetic on whole matrices,
        # which is several times faster than a softmax along an axis of length three.
        affinity = tf.einsum("bkd,nd->kbn" if shared else "bkd,bnd->kbn", users, items)
        return (
            _attend(affinity, users.shape[-1]) if self.target_aware else tf.reduce_sum(affinity, 0)
        )

    def contributions(self, affinities: list[tf.Tensor], width: int) -> list[tf.Tensor]:
        """Each representation's term of the score, from its dot products with the items."""
        if not self.target_aware:
            return affinities
        weights, total = _weights(affinities, 1 / math.sqrt(width))
        return [w * part / total for w, part in zip(weights, affinities, strict=True)]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"target_aware": self.target_aware}


def _weights(parts: list[tf.Tensor], scale: float) -> tuple[list[tf.Tensor], tf.Tensor]:
    """A softmax's numerators and denominator."""
    peak = functools.reduce(tf.maximum, parts)
    weights = [tf.exp((part - peak) * scale) for part in parts]
    return weights, tf.add_n(weights)


def _attend(affinity: tf.Tensor, width: int) -> tf.Tensor:
    scale = 1 / math.sqrt(width)

    # With sampled negatives this is most of a step, and the derivative written out halves it.
    @tf.custom_gradient
    def attend(affinity: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        parts = tf.unstack(affinity)
        weights, total = _weights(parts, scale)
        score = tf.add_n([w * part for w, part in zip(weights, parts, strict=True)]) / total

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            shared, base = upstream * scale / total, score - 1 / scale
            return tf.stack([shared * w * (s - base) for w, s in zip(weights, parts, strict=True)])

        return score, gradient

    return attend(affinity)
