from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.averaging import total_weight
from a2dcdr.model.sharded_array import ShardedArray
from a2dcdr.settings import Settings

PIECE = 65_536


class RowGradient(NamedTuple):
    """What one replica found for its batch's rows."""

    positions: tf.Tensor  # [rows], distinct
    rows: tf.Tensor  # [rows, width]
    gradient: tf.Tensor  # [rows, width], of the loss summed over events
    pace: tf.Tensor  # [rows], scales the learning rate


class EmbeddingRows:
    """The working set's rows, with the row-wise Adagrad that trains them, and their average.

    A step reads and writes only its batch's rows, so its cost does not depend on the table's size.
    That holds for the average too: a row's average is its value less each change times the share of
    the average that came before that change, and `lag` sums those products.

    The rows may be spread over several machines, so all else is done a piece at a time.
    """

    def __init__(self, count: int, settings: Settings, devices: Sequence[str] = ("",)) -> None:
        self.count, self._width = count, settings.model.width
        self._training = settings.training
        self.values = ShardedArray("values", count, [self._width], devices)
        self.lag = ShardedArray("lag", count, [self._width], devices)
        self.squares = ShardedArray("squares", count, [], devices)
        # It keeps its seed, so an offset always gets the same numbers.
        self._normal = keras.initializers.RandomNormal(stddev=0.02)
        self.reset()

    def __call__(self, positions: tf.Tensor) -> tf.Tensor:
        return self.values.read(positions)

    def averaged(self, positions: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        lag = tf.math.divide_no_nan(self.lag.read(positions), total_weight(steps))
        return self(positions) - lag

    def update(self, replicas: Sequence[RowGradient], step: tf.Tensor) -> None:
        """Changes each row once, however many replicas used it. `step` counts from 1."""
        positions, rows, gradient, pace = _merged(replicas)
        gradient += self._training.row_decay * rows
        # Only additions, so that workers that share a row do not undo each other's steps.
        self.squares.add(positions, tf.reduce_mean(tf.square(gradient), 1))
        rate = -pace * self._training.row_learning_rate
        change = gradient * (rate * tf.math.rsqrt(self.squares.read(positions) + 0.01))[:, None]
        self.values.add(positions, change)
        self.lag.add(positions, change * total_weight(step - 1))

    def reset(self) -> None:
        """Returns to the untrained rows, which do not depend on the devices."""
        for positions in self._pieces():
            shape, start = (len(positions), self._width), int(positions[0])
            offset = (start, 0) if start else ()
            self.values.write(positions, self._normal(shape, partition_offset=offset))
            self.lag.write(positions, tf.zeros(shape))
            self.squares.write(positions, tf.zeros(shape[:1]))

    def take_up(self, table: Table, keys: Array) -> None:
        """Copies the rows that a version has. Row `i` belongs to `keys[i]`."""
        for positions in self._pieces():
            places, found = table.find(keys[positions])
            for name, array in [("values", self.values), ("squares", self.squares)]:
                array.write(positions[found], table.take(name, places[found]).astype(np.float32))

    def state(self) -> Iterator[tuple[str, Array]]:
        for name, array, positions in self._named_pieces():
            yield name, array.read(positions).numpy()

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array, positions in self._named_pieces():
            array.write(positions, state[name])

    def _named_pieces(self) -> Iterator[tuple[str, ShardedArray, Array]]:
        for positions in self._pieces():
            for name in ("values", "lag", "squares"):
                yield f"rows/{name}/{positions[0]}", getattr(self, name), positions

    def _pieces(self) -> Iterator[Array]:
        for start in range(0, self.count, PIECE):
            yield np.arange(start, min(start + PIECE, self.count), dtype=np.int32)


def _merged(replicas: Sequence[RowGradient]) -> RowGradient:
    if len(replicas) == 1:
        return replicas[0]
    joined = RowGradient(*(tf.concat(parts, 0) for parts in zip(*replicas, strict=True)))
    positions, place = tf.unique(joined.positions)
    count = tf.size(positions)
    first = tf.math.unsorted_segment_min(tf.range(tf.size(place)), place, count)
    gradient = tf.math.unsorted_segment_sum(joined.gradient, place, count)
    rows, pace = tf.gather(joined.rows, first), tf.gather(joined.pace, first)
    return RowGradient(positions, rows, gradient, pace)
