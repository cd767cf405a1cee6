import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.shapes import check_shapes

_PRIOR_EVENTS = 3.0
_PACE = 12.0  # Each weight sees few informative events, and would otherwise lag the encoders.


@keras.saving.register_keras_serializable("a2dcdr")
class TrackRecord(keras.layers.Layer):
    """How a user took to earlier events that share a value with the candidate. Not in the paper.

    For each field, and each domain of the history, it counts the events with the candidate's value
    and their clicks beyond the user's usual rate. The logit is linear in both, shrunk for small
    counts. Embeddings can learn "she clicks on jazz" too, but need far more data to.

    Args:
        cross_domain: False reads only the history of the candidate's own domain.
        names: A name for each field. Fields of one name, such as a list's slots, match each other.

    Call arguments:
        history_keys: [domains, batch, events, fields], values as integers.
        history_label: [domains, batch, events], 0 or 1.
        visible: [domains, batch, queries, events], booleans. It may have one query for all.
        keys: [batch, queries, fields], the candidates' values.
        domain: [batch, queries], the candidates' domains.

    Returns logits, [batch, queries].
    """

    def __init__(self, cross_domain: bool = True, names: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cross_domain = cross_domain
        self.names = list(names)

    def build(self, input_shape: tf.TensorShape) -> None:
        domains, fields = input_shape[0], input_shape[-1]
        self.kernel = self.add_weight("kernel", [fields, domains, 2, domains], initializer="zeros")

    def call(
        self,
        history_keys: tf.Tensor,
        history_label: tf.Tensor,
        visible: tf.Tensor,
        keys: tf.Tensor,
        domain: tf.Tensor,
    ) -> tf.Tensor:
        check_shapes(
            "TrackRecord",
            keys=(keys, "batch queries fields"),
            history_keys=(history_keys, "domains batch events fields"),
        )
        domains = history_keys.shape[0]
        label, visible = tf.cast(history_label, tf.float32), tf.cast(visible, tf.float32)
        tally = tf.stack([tf.ones_like(label), label], 3)
        events, clicks = tf.unstack(tf.matmul(visible, tally), axis=3)
        ours = tf.transpose(keys, [2, 0, 1])[:, None, :, :, None]
        theirs = tf.transpose(history_keys, [3, 0, 1, 2])[:, :, :, None]
        same = tf.cast(ours == theirs, tf.float32)  # [fields, domains, batch, queries, events]
        if len(set(self.names)) < len(self.names):
            fields = tf.unstack(same)
            for i, j in itertools.permutations(range(len(fields)), 2):
                if self.names[i] == self.names[j]:
                    fields[i] += tf.cast(ours[i] == theirs[j], tf.float32)
            same = tf.stack(fields)
        alike, alike_clicks = tf.unstack(tf.matmul(same * visible, tally), axis=4)
        record = _record(alike, alike_clicks, events, clicks)
        logits = tf.einsum("fksbq,fksd->bqd", record, self._kernel())
        return tf.reduce_sum(logits * tf.one_hot(domain, domains), 2)

    def by_value(
        self,
        history: tf.Tensor,
        history_label: tf.Tensor,
        visible: tf.Tensor,
        domain: tf.Tensor,
        values: tf.Tensor,
    ) -> tf.Tensor:
        """The same logits for one request of each user, split into a term for each value.

        User `b` has the values from `b * values` up to the next user's, and `history` holds those
        numbers. `visible` is [domains, batch, events] and `domain` is [batch].
        Returns [batch * values, fields, the history's domains].
        """
        domains, fields, batch = history.shape[0], history.shape[-1], tf.size(domain)
        seen = tf.cast(visible, tf.float32)
        tally = tf.stack([seen, seen * tf.cast(history_label, tf.float32)])
        first = tf.reshape(tf.range(2 * domains) * (batch * values), [2, domains, 1, 1, 1])
        alike = tf.math.unsorted_segment_sum(
            tf.stack([tally] * fields, -1), history + first, 2 * domains * batch * values
        )
        alike = tf.reshape(alike, [2, domains, batch, values])
        events, clicks = tf.unstack(tf.reduce_sum(tally, 3, keepdims=True))
        alike, alike_clicks = tf.unstack(alike)
        record = _record(alike, alike_clicks, events, clicks)
        record = tf.reshape(tf.transpose(record, [1, 0, 2, 3]), [batch, 2 * domains, values])
        kernel = tf.einsum("fksd,kj->dksfj", self._kernel(), tf.eye(domains))
        kernel = tf.gather(tf.reshape(kernel, [domains, 2 * domains, -1]), domain)
        return tf.reshape(tf.matmul(record, kernel, transpose_a=True), [-1, fields, domains])

    def _kernel(self) -> tf.Tensor:
        own = 1.0 if self.cross_domain else tf.eye(self.kernel.shape[1])[:, None]
        return self.kernel * (own * _PACE)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"cross_domain": self.cross_domain, "names": self.names}


def _record(
    alike: tf.Tensor, alike_clicks: tf.Tensor, events: tf.Tensor, clicks: tf.Tensor
) -> tf.Tensor:
    excess = alike_clicks - alike * (clicks + 1) / (events + 2)
    return tf.stack([alike, excess], 2) / tf.expand_dims(alike + _PRIOR_EVENTS, 2)
