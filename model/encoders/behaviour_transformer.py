import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.shapes import check_shapes
from a2dcdr.times import DAY

_AGE_KNOTS = 16
_HARMONICS = 2
_PACE = 4.0  # Scales the attention's weights, which otherwise learn too slowly for the rest.
_LOG_AGE_UNIT = 5.0  # Ten years is 19.6 in log seconds.


class History(NamedTuple):
    """Each domain's events in time order. A query sees the events from its `start` to its `end`."""

    tokens: tf.Tensor  # [domains, batch, events, width]
    timestamp: tf.Tensor  # [domains, batch, events], int64 milliseconds
    start: tf.Tensor  # [domains, batch, queries], int32
    end: tf.Tensor  # [domains, batch, queries], int32

    def visible(self) -> tf.Tensor:
        """Booleans, [domains, batch, queries, events]."""
        position = tf.range(tf.shape(self.timestamp)[2])
        return (position >= self.start[..., None]) & (position < self.end[..., None])


@keras.saving.register_keras_serializable("a2dcdr")
class BehaviourTransformer(keras.layers.Layer):
    """Behaviour-sequence Transformers: two for each domain, in one layer (equations 1 and 2).

    One of a domain's pair gives the domain-encompassing representation and the other the
    domain-specific one. Each is a Transformer block of its own weights, computed at the position of
    the request: its query is the request's context, the user's activity and the domain's latest
    event, and it attends to the domain's history, biased by each event's age and rank.

    An event's token depends on no other event and on no absolute position. So one pass over a
    timeline gives each of many queries exactly what it would get from its own history alone.

    Args:
        heads: Attention heads of each encoder. They share the tokens as keys and values.
        longest_gap: Milliseconds. Older events count as this old, as training saw none older.
        cross_domain: Whether a query is also told how lately and how much the user has been active
            in the other domain. It never attends to that domain's events.
        time_of_day: Whether a query is told it. Only logs from all round the clock can teach it.

    Call arguments:
        history: See `History`.
        request: [batch, queries, width], the context of each query.
        timestamp: [batch, queries], int64 milliseconds.

    Returns [domains, 2, batch, queries, width]: the encompassing representation, then the specific.
    """

    def __init__(
        self,
        heads: int = 1,
        longest_gap: int = 10**13,
        cross_domain: bool = True,
        time_of_day: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.heads = heads
        self.longest_gap = longest_gap
        self.cross_domain = cross_domain
        self.time_of_day = time_of_day

    def build(self, input_shape: History) -> None:
        domains, width, heads = input_shape[0][0], input_shape[0][-1], self.heads

        def weight(name: str, *shape: int, mean: Any = 0.0, noise: float = 0.0) -> tf.Variable:
            def start(shape: list[int], **_: Any) -> tf.Tensor:
                return keras.initializers.RandomNormal(stddev=noise)(shape) + mean

            return self.add_weight(name, [domains, *shape], initializer=start)

        # Training starts from a useful model: attention that favours recent and similar events, and
        # whose result passes through unchanged.
        unit, identity = 1 / math.sqrt(width), np.eye(width, dtype=np.float32)
        slopes = [[-0.2, -0.06, 0.3], [-0.1, -0.06, 0.3]] * heads
        activity = (_AGE_KNOTS + 2) * (domains if self.cross_domain else 1) + 2 * _HARMONICS
        self.sink = weight("sink", 1, 1, width)
        self.latest_gate = weight("latest_gate", 1, 1, width, mean=0.3)
        self.activity_kernel = weight("activity_kernel", activity, width, noise=0.02)
        self.query_kernel = weight(
            "query_kernel", 2 * heads, width, width, mean=identity, noise=unit / 2
        )
        self.slopes = weight("slopes", 2 * heads, 3, mean=slopes, noise=0.05)
        self.output_kernel = weight(
            "output_kernel", 2 * heads, width, width, mean=identity / heads, noise=unit / 10
        )
        self.context_kernel = weight("context_kernel", 2, width, width, noise=0.02)
        self.hidden_kernel = weight("hidden_kernel", 2, width, width, noise=unit)
        self.hidden_bias = weight("hidden_bias", 2, 1, width)
        self.final_kernel = weight("final_kernel", 2, width, width, noise=0.02)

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
        length = history.end - history.start
        latest = tf.where(length > 0, history.end, 0)
        age, bias = self._recency(history, timestamp)

        state = request + self.latest_gate * tf.gather(tokens, latest, batch_dims=2)
        activity = self._activity(tf.gather(age, latest, batch_dims=3), length, timestamp)
        state = tf.reshape(state, [domains, -1, width]) + tf.matmul(activity, self.activity_kernel)
        state = tf.expand_dims(state, 1)  # [domains, 1, batch * queries, width]

        query = tf.matmul(state, self.query_kernel * (_PACE / math.sqrt(width)))
        query = tf.reshape(query, [domains, 2 * self.heads, batch, queries, width])
        tokens = tf.expand_dims(tokens, 1)
        logits = tf.matmul(query, tokens, transpose_b=True)
        attended = tf.matmul(tf.nn.softmax(logits + tf.reshape(bias, tf.shape(logits))), tokens)
        attended = tf.reshape(attended, [domains, 2 * self.heads, -1, width])
        update = tf.matmul(attended, self.output_kernel)
        if self.heads > 1:
            update = tf.reduce_sum(tf.reshape(update, [domains, 2, self.heads, -1, width]), 2)

        # The request's context sets how much the history counts.
        state += update * (1 + tf.matmul(tf.reshape(request, [-1, width]), self.context_kernel))
        inner = tf.nn.relu(tf.matmul(state, self.hidden_kernel) + self.hidden_bias)
        state += tf.matmul(inner, self.final_kernel)
        return tf.reshape(state, [domains, 2, batch, queries, width])

    def _recency(self, history: History, timestamp: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each event's log age at each query, and each head's attention bias and mask."""
        times = tf.pad(history.timestamp, [[0, 0], [0, 0], [1, 0]])
        position = tf.range(tf.shape(times)[2]) - 1  # The sink is at -1.
        rank = history.end[..., None] - position  # [domains, batch, queries, events]
        visible = tf.cast((rank > 0) & (position >= history.start[..., None]), tf.float32)
        hidden = (1 - visible) * tf.cast(position >= 0, tf.float32)
        gap = tf.clip_by_value(timestamp[..., None] - times[:, :, None], 0, self.longest_gap)
        age = tf.math.log(tf.cast(gap, tf.float32) / 1000 + 1) * (visible / _LOG_AGE_UNIT)
        log_rank = tf.math.log(tf.cast(tf.maximum(rank, 1), tf.float32)) * visible
        geometry = tf.reshape(
            tf.stack([age, log_rank, visible, hidden], 1), [times.shape[0], 4, -1]
        )
        slopes = tf.pad(self.slopes * _PACE, [[0, 0], [0, 0], [0, 1]], constant_values=-1e9)
        return age, tf.matmul(slopes, geometry)

    def _activity(
        self, latest_age: tf.Tensor, length: tf.Tensor, timestamp: tf.Tensor
    ) -> tf.Tensor:
        """How lately and how much the user has been active, and the time of day."""
        domains = length.shape[0]
        length = tf.reshape(tf.cast(length, tf.float32), [domains, -1, 1])
        knot = tf.reshape(latest_age, [domains, -1, 1]) * (_AGE_KNOTS / 4)
        nearness = tf.nn.relu(1 - tf.abs(knot - tf.range(_AGE_KNOTS, dtype=tf.float32)))
        own = tf.concat([nearness, tf.math.log1p(length) / 2, 1 / (1 + length)], 2)
        others = [tf.roll(own, shift, 0) for shift in range(1, domains) if self.cross_domain]
        day_share = tf.reshape(
            tf.cast(timestamp % DAY, tf.float32) * (self.time_of_day / DAY), [1, -1, 1]
        )
        phase = day_share * np.full((domains, 1, 1), 2 * math.pi) * (np.arange(_HARMONICS) + 1)
        return tf.concat([own, *others, tf.sin(phase), tf.cos(phase)], 2)

    def get_config(self) -> dict[str, Any]:
        names = ("heads", "longest_gap", "cross_domain", "time_of_day")
        return super().get_config() | {name: getattr(self, name) for name in names}
