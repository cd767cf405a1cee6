from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.losses.weighting import sample_shares, standardise
from a2dcdr.model.shapes import check_shapes

_MAX_LOG_VARIANCE = 4.0


@keras.saving.register_keras_serializable("a2dcdr")
class CLUB(keras.layers.Layer):
    """An upper bound on the mutual information between two representations (equation 6).

    A Gaussian `q(encompassing | specific)` is fitted to the samples. The layer returns two losses,
    both to be minimised, whose gradients do not mix:

    - the bound, which moves the inputs and leaves `q` alone;
    - the negative log-likelihood of `q`, which moves `q` and leaves the inputs alone. Were the
      inputs trained on it, they would become more predictable from each other, not less.

    The bound averages over every pairing of the samples, in closed form, instead of one shuffle.
    The inputs are standardised, which leaves their mutual information as it is, and the bound stops
    at zero. Otherwise encoders drive it to minus infinity by outgrowing `q`.
    """

    def __init__(self, hidden_units: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units

    def build(self, input_shape: tf.TensorShape) -> None:
        width = input_shape[-1]
        self.hidden_kernel = self.add_weight("hidden_kernel", [width, self.hidden_units])
        self.hidden_bias = self.add_weight("hidden_bias", [self.hidden_units], initializer="zeros")
        self.kernel = self.add_weight("kernel", [self.hidden_units, 2 * width])
        self.bias = self.add_weight("bias", [2 * width], initializer="zeros")

    def call(
        self, encompassing: tf.Tensor, specific: tf.Tensor, weights: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        check_shapes(
            "CLUB", encompassing=(encompassing, "batch width"), specific=(specific, "batch width")
        )
        shares = sample_shares(encompassing, weights)[:, None]
        encompassing, specific = standardise(encompassing, weights), standardise(specific, weights)
        # Read once. Grappler lets a read that only `stop_gradient` uses race with the update.
        variables = (self.hidden_kernel, self.hidden_bias, self.kernel, self.bias)
        q = list(map(tf.convert_to_tensor, variables))

        mean, log_variance = _gaussian(specific, *map(tf.stop_gradient, q))
        # Squared errors over all pairings, less those of the true pairs. The samples' mean is zero.
        variance = tf.reduce_sum(shares * tf.square(encompassing), 0)
        excess = variance + tf.square(mean) - tf.square(encompassing - mean)
        bound = tf.nn.relu(tf.reduce_sum(shares * excess * tf.exp(-log_variance)) / 2)

        mean, log_variance = _gaussian(tf.stop_gradient(specific), *q)
        error = tf.square(tf.stop_gradient(encompassing) - mean) * tf.exp(-log_variance)
        return bound, tf.reduce_sum(shares * (error + log_variance)) / 2

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"hidden_units": self.hidden_units}


def _gaussian(
    given: tf.Tensor,
    hidden_kernel: tf.Tensor,
    hidden_bias: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(given, hidden_kernel), hidden_bias))
    mean, unbounded = tf.split(tf.nn.bias_add(tf.matmul(hidden, kernel), bias), 2, axis=1)
    return mean, _MAX_LOG_VARIANCE * tf.tanh(unbounded / _MAX_LOG_VARIANCE)
