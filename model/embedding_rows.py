from typing import Any

import tensorflow as tf
import tf_keras as keras


class EmbeddingRows(keras.layers.Layer):
    """The working set's rows, with the row-wise Adagrad that trains them.

    A step reads and writes only its batch's rows, so its cost does not depend on the table's size.
    The optimizer's state is one number for each row.
    """

    def __init__(
        self, count: int, width: int, learning_rate: float, decay: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.learning_rate = learning_rate
        self.decay = decay
        normal = keras.initializers.RandomNormal(stddev=0.02)
        self.values = self.add_weight("values", [count, width], initializer=normal, trainable=False)
        self.squares = self.add_weight("squares", [count], initializer="zeros", trainable=False)

    def call(self, positions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.values, positions)

    def update(
        self, positions: tf.Tensor, rows: tf.Tensor, gradient: tf.Tensor, pace: tf.Tensor
    ) -> None:
        """Takes distinct positions, their rows, and the gradient of the loss summed over events."""
        gradient += self.decay * rows
        squares = tf.gather(self.squares, positions) + tf.reduce_mean(tf.square(gradient), 1)
        step = pace * self.learning_rate * tf.math.rsqrt(squares + 0.01)
        self.squares.scatter_update(tf.IndexedSlices(squares, positions))
        self.values.scatter_sub(tf.IndexedSlices(step[:, None] * gradient, positions))
