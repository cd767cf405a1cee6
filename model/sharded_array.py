from collections.abc import Callable, Sequence

import tensorflow as tf


class ShardedArray:
    """Float rows dealt among devices like cards, and reached only by position. They start at zero.

    TensorFlow's `ShardedVariable` is assigned and read whole, and lets the strategy choose each
    shard's server. Here, arrays with the same devices keep each row on the same one.
    """

    def __init__(self, name: str, count: int, shape: Sequence[int], devices: Sequence[str]) -> None:
        self.shards = []
        for number, device in enumerate(devices):
            with tf.device(device):
                zeros = tf.zeros([len(range(number, count, len(devices))), *shape])
                self.shards.append(tf.Variable(zeros, trainable=False, name=f"{name}_{number}"))

    def read(self, positions: tf.Tensor) -> tf.Tensor:
        parts = []
        for shard, local in zip(self.shards, self._local(positions), strict=True):
            with tf.device(shard.device):
                parts.append(tf.gather(shard, local))
        if len(parts) == 1:
            return parts[0]
        return tf.dynamic_stitch(self._deal(tf.range(tf.size(positions)), positions), parts)

    def write(self, positions: tf.Tensor, values: tf.Tensor) -> None:
        self._scatter(tf.raw_ops.ResourceScatterUpdate, positions, values)

    def add(self, positions: tf.Tensor, values: tf.Tensor) -> None:
        self._scatter(tf.raw_ops.ResourceScatterAdd, positions, values)

    def _scatter(self, op: Callable[..., object], positions: tf.Tensor, values: tf.Tensor) -> None:
        parts = zip(self.shards, self._local(positions), self._deal(values, positions), strict=True)
        for shard, local, part in parts:
            with tf.device(shard.device):
                op(resource=shard.handle, indices=local, updates=part)

    def _local(self, positions: tf.Tensor) -> list[tf.Tensor]:
        return self._deal(positions // len(self.shards), positions)

    def _deal(self, values: tf.Tensor, positions: tf.Tensor) -> list[tf.Tensor]:
        if len(self.shards) == 1:
            return [values]
        owners = tf.cast(positions % len(self.shards), tf.int32)
        return tf.dynamic_partition(values, owners, len(self.shards))
