from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.losses.weighting import sample_shares
from a2dcdr.model.shapes import check_shapes


@keras.saving.register_keras_serializable("a2dcdr")
class Reconstructor(keras.layers.Layer):
    """The squared error in recovering the original feature from its two parts (equation 8).

    The original gets no gradient, or it would collapse to whatever is easiest to recover.

    Args:
        activation: The paper's is "relu". The default is linear, as features can be negative.
    """

    def __init__(self, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activation

    def build(self, input_shape: tf.TensorShape) -> None:
        self.decoder = keras.layers.Dense(input_shape[-1], self.activation, name="decoder")

    def call(
        self,
        original: tf.Tensor,
        encompassing: tf.Tensor,
        specific: tf.Tensor,
        weights: tf.Tensor | None = None,
    ) -> tf.Tensor:
        check_shapes(
            "Reconstructor",
            original=(original, "batch features"),
            encompassing=(encompassing, "batch width"),
            specific=(specific, "batch width"),
        )
        error = self.decoder(tf.concat([encompassing, specific], 1)) - tf.stop_gradient(original)
        return tf.reduce_sum(sample_shares(original, weights)[:, None] * tf.square(error))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"activation": self.activation}
