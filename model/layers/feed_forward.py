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
