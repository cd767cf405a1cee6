from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.layers import GradientReversal
from a2dcdr.model.losses.weighting import sample_shares, standardise
from a2dcdr.model.shapes import check_shapes

BANDWIDTHS = (0.25, 1.0, 4.0)


def squared_mmd(
    first: tf.Tensor,
    second: tf.Tensor,
    first_weights: tf.Tensor | None = None,
    second_weights: tf.Tensor | None = None,
    bandwidths: Sequence[float] = BANDWIDTHS,
) -> tf.Tensor:
    """The squared distance between two samples' mean embeddings; 0 if either is empty.

    The kernel is the mean over the bandwidths of `exp(-|x - y|² / (bandwidth * spread))`, where
    `spread` is the mean of `|x - y|²` over both samples together. So an encoder gains nothing by
    shrinking its output.
    """
    check_shapes("squared_mmd", first=(first, "n width"), second=(second, "m width"))
    shares = [sample_shares(first, first_weights), sample_shares(second, second_weights)]
    points = tf.concat([first, second], 0)
    norms = tf.reduce_sum(tf.square(points), 1, keepdims=True)
    distances = tf.nn.relu(norms + tf.transpose(norms) - 2 * tf.matmul(points, points, False, True))

    def pair_sum(weights: tf.Tensor) -> tf.Tensor:
        return tf.reshape(weights[:, None] * weights, [-1, 1])

    distances = tf.reshape(distances, [1, -1])
    spread = tf.matmul(distances, pair_sum(tf.concat(shares, 0) / 2)) + 1e-6
    kernels = tf.exp(tf.matmul(-1 / (tf.constant(bandwidths)[:, None] * spread), distances))
    squared = tf.reduce_mean(tf.matmul(kernels, pair_sum(tf.concat([shares[0], -shares[1]], 0))))
    return squared * tf.reduce_sum(shares[0]) * tf.reduce_sum(shares[1])


@keras.saving.register_keras_serializable("a2dcdr")
class DCMMD(keras.layers.Layer):
    """Domain-constrained MMD, from a source domain to a target domain (equation 4).

    The first term aligns the two domains' encompassing representations. In the second, a small
    network tries to make the target's specific representation look like the source's encompassing
    one; through the gradient reversal, the specific representation learns to defeat it.
    """

    def __init__(self, hidden_units: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units

    def build(self, input_shape: tf.TensorShape) -> None:
        self.reversal = GradientReversal()
        self.hidden = keras.layers.Dense(self.hidden_units, "relu", name="hidden")
        self.projection = keras.layers.Dense(input_shape[-1], name="projection")

    def call(
        self,
        source_encompassing: tf.Tensor,
        target_encompassing: tf.Tensor,
        target_specific: tf.Tensor,
        source_weights: tf.Tensor | None = None,
        target_weights: tf.Tensor | None = None,
    ) -> tf.Tensor:
        check_shapes(
            "DCMMD",
            source_encompassing=(source_encompassing, "n width"),
            target_encompassing=(target_encompassing, "m width"),
            target_specific=(target_specific, "m width"),
        )
        disguised = self.disguise(self.reversal(target_specific), target_weights)
        return tf.add_n(
            [
                squared_mmd(source_encompassing, target, source_weights, target_weights)
                for target in (target_encompassing, disguised)
            ]
        )

    def disguise(self, specific: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
        """The paper's G. It standardises first, or its adversary would win just by growing."""
        return self.projection(self.hidden(standardise(specific, weights)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"hidden_units": self.hidden_units}
