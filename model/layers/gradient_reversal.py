from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras as keras


@keras.saving.register_keras_serializable("a2dcdr")
class GradientReversal(keras.layers.Layer):
    """Passes values through, and gradients back times `-scale` (the GRL of equation 4).

    What comes after the layer minimises the loss, while what comes before it maximises it.
    """

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def reverse(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return tf.identity(
                values
            ), lambda upstream: -self.scale * tf.convert_to_tensor(upstream)

        return reverse(inputs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"scale": self.scale}
