import math
from typing import Any, NamedTuple

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.shapes import check_shapes

_AGE_KNOTS = 16
_LOG_AGE_UNIT = 5.0  # Ten years is 19.6 in log seconds.


class History(NamedTuple):
    """Each domain's events in time order. A query sees the events from its `start` to its `end`."""

    tokens: tf.Tensor  # [domains, batch, events, width]
    timestamp: tf.Tensor  # [domains, batch, events], int64 milliseconds
    start: tf.Tensor  # [domains, batch, queries], int32
    end: tf.Tensor  # [domains, batch, queries], int32


@keras.saving.register_keras_serializable("a2dcdr")
class BehaviourTransformer(keras.layers.Layer):
    """Behaviour-sequence Transformers: two for each domain, in one layer (equations 1 and 2).

    One of a domain's pair gives the domain-encompassing representation and the other the
    domain-specific one. Each is a Transformer block of its own weights, computed at the position of
    the request: its query is the request's context with the domain's latest event, and it attends
    to the domain's history, biased by each event's age and rank.

    An event's token depends on no other event and on no absolute position. So one pass over a
    timeline gives each of many queries exactly what it would get from its own history alone.

    Args:
        heads: Attention heads of each encoder. They share the tokens as keys and values.
        longest_gap: Milliseconds. Older events count as this old, as training saw none older.

    Call arguments:
        history: See `History`.
        request: [batch, queries, width], the context of each query.
        timestamp: [batch, queries], int64 milliseconds.

    Returns [domains, 2, batch, queries, width]: the encompassing representation, then the specific.
    """

    def __init__(self, heads: int = 1, longest_gap: int = 10**13, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads
        self.longest_gap = longest_gap

    def build(self, input_shape: History) -> None:
        domains, width = input_shape[0][0], input_shape[0][-1]

        def weight(name: str, *shape: int, scale: float = 0.0) -> tf.Variable:
            normal = keras.initializers.RandomNormal(stddev=scale)
            return self.add_weight(name, [domains, *shape], initializer=normal)

        unit = 1 / math.sqrt(width)
        self.sink = weight("sink", 1, 1, width)
        self.summary_kernel = weight("summary_kernel", _AGE_KNOTS + 2, width, scale=0.02)
        self.query_kernel = weight("query_kernel", 2 * self.heads, width, width, scale=unit / 2)
        self.slopes = weight("slopes", 2 * self.heads, 3, scale=0.1)
        self.output_kernel = weight("output_kernel", 2 * self.heads, width, width, scale=unit / 2)
        self.hidden_kernel = weight("hidden_kernel", 2, width, width, scale=unit)
        self.hidden_bias = weight("hidden_bias", 2, 1, width)
        self.final_kernel = weight("final_kernel", 2, width, width, scale=unit / 4)

    def call(self, history: History, request: tf.Tensor, timestamp: tf.Tensor) -> tf.Tensor:
        history = History(*history)
        check_shapes(
            "BehaviourTransformer",
            tokens=(history.tokens, "domains batch events width"),
            start=(history.start, "domains batch queries"),
            request=(request, "batch queries width"),
        )
        domains, width = history.tokens.shape[0], history.tokens.shape[-1]
        batch, queries = tf.unstack(tf.shape(timestamp))

        # Every history opens with a learned token that all queries see. It stands in for an empty
        # history, and takes a larger share of the attention the shorter a history is.
        tokens = tf.concat([tf.tile(self.sink, [1, batch, 1, 1]), history.tokens], 2)
        times = tf.pad(history.timestamp, [[0, 0], [0, 0], [1, 0]])
        position = tf.range(tf.shape(tokens)[2]) - 1
        rank = history.end[..., None] - position  # [domains, batch, queries, events]
        length = history.end - history.start
        visible = tf.cast((rank > 0) & (rank <= length[..., None]), tf.float32)
        gap = tf.clip_by_value(timestamp[..., None] - times[:, :, None], 0, self.longest_gap)
        age = tf.math.log(tf.cast(gap, tf.float32) / 1000 + 1) * (visible / _LOG_AGE_UNIT)

        latest = tf.where(length > 0, history.end, 0)
        state = request + tf.gather(tokens, latest, batch_dims=2)
        state = tf.reshape(state, [domains, -1, width]) + tf.matmul(
            self._summary(tf.gather(age, latest, batch_dims=3), length), self.summary_kernel
        )
        state = state[:, None]  # [domains, 1, batch * queries, width]

        log_rank = tf.math.log(tf.cast(tf.maximum(rank, 1), tf.float32)) * visible
        hidden = (1 - visible) * tf.cast(position >= 0, tf.float32)
        geometry = tf.reshape(tf.stack([age, log_rank, visible, hidden], 1), [domains, 4, -1])
        slopes = tf.pad(self.slopes * 4, [[0, 0], [0, 0], [0, 1]], constant_values=-1e9)

        query = tf.matmul(state, self.query_kernel / math.sqrt(width))
        query = tf.reshape(query, [domains, 2 * self.heads, batch, queries, width])
        logits = tf.matmul(query, tokens[:, None], transpose_b=True)
        logits += tf.reshape(tf.matmul(slopes, geometry), tf.shape(logits))
        attended = tf.matmul(tf.nn.softmax(logits), tokens[:, None])

        update = tf.matmul(
            tf.reshape(attended, [domains, 2 * self.heads, -1, width]), self.output_kernel
        )
        if self.heads > 1:
            update = tf.reduce_sum(tf.reshape(update, [domains, 2, self.heads, -1, width]), 2)
        state += update
        inner = tf.nn.relu(tf.matmul(state, self.hidden_kernel) + self.hidden_bias)
        state += tf.matmul(inner, self.final_kernel)
        return tf.reshape(state, [domains, 2, batch, queries, width])

    def _summary(self, latest_age: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        """The age of the latest event, interpolated between knots, and the history's length."""
        domains = length.shape[0]
        length = tf.reshape(tf.cast(length, tf.float32), [domains, -1, 1])
        knot = tf.reshape(latest_age, [domains, -1, 1]) * (_AGE_KNOTS / 4)
        nearness = tf.nn.relu(1 - tf.abs(knot - tf.range(_AGE_KNOTS, dtype=tf.float32)))
        return tf.concat([nearness, tf.math.log1p(length) / 2, 1 / (1 + length)], 2)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads, "longest_gap": self.longest_gap}
