import tensorflow as tf
import tf_keras as keras


@keras.saving.register_keras_serializable("a2dcdr")
class FeedForward(keras.layers.Layer):
    """A residual two-layer network on the last axis, which starts close to the identity."""

    def build(self, input_shape: tf.TensorShape) -> None:
        width, small = input_shape[-1], keras.initializers.RandomNormal(stddev=0.02)
        self.hidden = keras.layers.Dense(width, "relu", name="hidden")
        self.final = keras.layers.Dense(width, kernel_initializer=small, name="final")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs + self.final(self.hidden(inputs))

    def dot(self, inputs: tf.Tensor, directions: tf.Tensor) -> tf.Tensor:
        """The outputs' products with a few directions, for half the cost of the outputs.

        Takes [batch, n, width] and [batch, k, width]. Returns [batch, k, n].
        """
        flat = tf.reshape(inputs, [-1, inputs.shape[-1]])
        hidden = tf.reshape(self.hidden(flat), tf.shape(inputs))
        folded = tf.matmul(directions, self.final.kernel, transpose_b=True)
        # With the long side first, Eigen multiplies four times as fast.
        dots = tf.matmul(inputs, directions, transpose_b=True)
        dots += tf.matmul(hidden, folded, transpose_b=True)
        return (
            tf.transpose(dots, [0, 2, 1]) + tf.linalg.matvec(directions, self.final.bias)[..., None]
        )
