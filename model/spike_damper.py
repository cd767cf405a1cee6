from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

_LARGEST_MULTIPLE = 4.0
_NEWEST_SHARE = 0.02


class SpikeDamper(keras.layers.Layer):
    """The factor that keeps a step's gradients within a few times their usual norm. Mostly 1.

    One outlying user can give the reconstruction a gradient that throws the encoders off, which
    makes the next one larger. The usual norm depends on the data, so no fixed limit would do.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.usual = self.add_weight(
            f"{self.name}/usual_norm",
            initializer="zeros",
            trainable=False,
            aggregation=tf.VariableAggregation.MEAN,
        )

    def call(self, gradients: Sequence[tf.Tensor]) -> tf.Tensor:
        norm, usual = tf.linalg.global_norm(gradients), tf.convert_to_tensor(self.usual)
        usual = tf.where(usual > 0, usual, norm)
        allowed = tf.minimum(norm, _LARGEST_MULTIPLE * usual)
        self.usual.assign(usual + _NEWEST_SHARE * (allowed - usual))
        return tf.where(norm > allowed, allowed / norm, 1.0)
