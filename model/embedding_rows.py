from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.averaging import total_weight


class EmbeddingRows(keras.layers.Layer):
    """The working set's rows, with the row-wise Adagrad that trains them, and their average.

    A step reads and writes only its batch's rows, so its cost does not depend on the table's size.
    That holds for the average too: a row's average is its value less each change times the share of
    the average that came before that change, and `lag` sums those products.
    """

    def __init__(
        self, count: int, width: int, learning_rate: float, decay: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.learning_rate = learning_rate
        self.decay = decay
        normal = keras.initializers.RandomNormal(stddev=0.02)
        self.values = self.add_weight("values", [count, width], initializer=normal, trainable=False)
        self.lag = self.add_weight("lag", [count, width], initializer="zeros", trainable=False)
        self.squares = self.add_weight("squares", [count], initializer="zeros", trainable=False)

    def call(self, positions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.values, positions)

    def averaged(self, positions: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        lag = tf.math.divide_no_nan(tf.gather(self.lag, positions), total_weight(steps))
        return self(positions) - lag

    def update(
        self,
        positions: tf.Tensor,
        rows: tf.Tensor,
        gradient: tf.Tensor,
        pace: tf.Tensor,
        step: tf.Tensor,
    ) -> None:
        """Takes distinct positions, their rows, and the gradient of the loss summed over events.

        `pace` scales each row's learning rate, and `step` counts from 1.
        """
        gradient += self.decay * rows
        squares = tf.gather(self.squares, positions) + tf.reduce_mean(tf.square(gradient), 1)
        change = gradient * (-pace * self.learning_rate * tf.math.rsqrt(squares + 0.01))[:, None]
        self.squares.scatter_update(tf.IndexedSlices(squares, positions))
        self.values.scatter_add(tf.IndexedSlices(change, positions))
        self.lag.scatter_add(tf.IndexedSlices(change * total_weight(step - 1), positions))
