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

    Call arguments:
        history_keys: [domains, batch, events, fields], values as integers.
        history_label: [domains, batch, events], 0 or 1.
        visible: [domains, batch, queries, events], booleans. It may have one query for all.
        keys: [batch, queries, fields], the candidates' values.
        domain: [batch, queries], the candidates' domains.

    Returns logits, [batch, queries].
    """

    def __init__(self, cross_domain: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cross_domain = cross_domain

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
        same = tf.equal(
            tf.transpose(keys, [2, 0, 1])[:, None, :, :, None],
            tf.transpose(history_keys, [3, 0, 1, 2])[:, :, :, None],
        )  # [fields, domains, batch, queries, events]
        alike, alike_clicks = tf.unstack(
            tf.matmul(tf.cast(same, tf.float32) * visible, tally), axis=4
        )
        excess = alike_clicks - alike * (clicks + 1) / (events + 2)
        record = tf.stack([alike, excess], 2) / tf.expand_dims(alike + _PRIOR_EVENTS, 2)
        kernel = self.kernel if self.cross_domain else self.kernel * tf.eye(domains)[:, None]
        logits = tf.einsum("fksbq,fksd->bqd", record, kernel * _PACE)
        return tf.reduce_sum(logits * tf.one_hot(domain, domains), 2)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"cross_domain": self.cross_domain}
