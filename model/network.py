"""The part of A²DCDR that is served: embedding rows in, logits out."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.encoders import BehaviourTransformer, History
from a2dcdr.model.layers import TAFC, FeedForward, TrackRecord


class Requests(NamedTuple):
    """Requests after encoding, ready to score any items."""

    users: tf.Tensor  # [requests, representations, width]
    bias: tf.Tensor  # [requests, 1]


class Pass(NamedTuple):
    """The forward pass over a batch of timelines."""

    items: tf.Tensor  # [events, width]
    inputs: tf.Tensor  # [events, width], each event's item and context
    visible: tf.Tensor  # [domains, blocks, queries, stretch]
    states: tf.Tensor  # [domains, 2, blocks, queries, width]
    requests: Requests  # one for each scored event, as are the next three
    event: tf.Tensor
    domain: tf.Tensor
    logits: tf.Tensor


class ClickNetwork(keras.layers.Layer):
    """Encodes each domain's history and scores candidates with TAFC.

    It holds no embedding table. A context is the sum of its fields' rows. So is an item, which
    then passes through the item encoder (equation 3).
    """

    def __init__(self, description: ModelDescription, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        settings = description.settings.model
        self.domains = len(description.events.domains)
        self.without_skips = description.events.without_skips
        self.item_fields = len(description.events.item_fields)
        self.width = settings.width
        self.cross_domain = settings.cross_domain
        self.dropout = description.settings.training.dropout
        self.encoder = BehaviourTransformer(
            settings.heads,
            description.longest_gap,
            settings.cross_domain,
            description.time_of_day,
            name="encoder",
        )
        self.fusion = TAFC(target_aware=settings.fusion == "tafc")
        self.record = TrackRecord(settings.cross_domain, description.events.fields, name="record")

    def build(self, _: object) -> None:
        width = self.width
        normal, constant = keras.initializers.RandomNormal, keras.initializers.Constant
        unit, outcomes = 1 / math.sqrt(width), [2 * self.domains, width]
        # Every item starts with a part in common, along which clicks count up and skips down. So
        # a user's readiness to click reaches the score from the first step.
        self.common = self.add_weight("common", [width], initializer=constant(2 * unit))
        signs = np.tile([[-unit / 2], [unit / 2]], [self.domains, width])
        self.feedback = self.add_weight("feedback", outcomes, initializer=constant(signs))
        self.gate = self.add_weight("gate", outcomes, initializer="ones")
        self.item_encoder = FeedForward(name="item_encoder")
        self.token_encoder = FeedForward(name="token_encoder")
        self.prior = self.add_weight("prior", [width, 1], initializer=normal(stddev=unit / 4))
        self.calibration = self.add_weight(
            "calibration", [self.domains, 1], initializer="zeros", trainable=False
        )

    def tokens(self, inputs: tf.Tensor, domain: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
        """An event's token: its item and context, turned by whether it was clicked or skipped."""
        outcome = tf.one_hot(2 * domain + label, 2 * self.domains)
        tokens = inputs * tf.matmul(outcome, self.gate) + tf.matmul(outcome, self.feedback)
        return self.token_encoder(tokens)

    def requests(
        self, states: tf.Tensor, slot: tf.Tensor, domain: tf.Tensor, context: tf.Tensor
    ) -> Requests:
        """Equation 9's representations: the other domain's encompassing one, then both own."""
        others = range(1, self.domains if self.cross_domain else 1)
        encoders = [
            *(2 * ((domain + i) % self.domains) for i in others),
            2 * domain,
            2 * domain + 1,
        ]
        slots = tf.shape(states)[2] * tf.shape(states)[3]
        indices = tf.stack(encoders, 1) * slots + slot[:, None]
        return Requests(
            tf.gather(tf.reshape(states, [-1, self.width]), indices),
            tf.matmul(context, self.prior) + tf.gather(self.calibration, domain),
        )

    def score(self, requests: Requests, items: tf.Tensor) -> tf.Tensor:
        """Logits, [requests, candidates]. Items are per request or shared, as `TAFC` takes them."""
        item_bias = tf.matmul(tf.reshape(items, [-1, self.width]), self.prior)
        fused = self.fusion(requests.users, items + self.common)
        return fused + tf.reshape(item_bias, tf.shape(items)[:-1]) + requests.bias

    def call(self, rows: tf.Tensor, batch: Batch, dropout_seed: tf.Tensor | None = None) -> Pass:
        """Scores each scored event of a batch from the events strictly before it."""
        items = self.item_encoder(embed(rows, batch.fields[:, : self.item_fields]))
        context = embed(rows, batch.fields[:, self.item_fields :])
        inputs = kept = items + context
        if dropout_seed is not None:
            kept = tf.nn.experimental.stateless_dropout(
                inputs, self.dropout, dropout_seed, "philox"
            )
        history = History(
            tf.gather(self.tokens(kept, batch.domain, batch.label), batch.history),
            tf.gather(batch.timestamp, batch.history),
            batch.start,
            batch.end,
        )
        states = self.encoder(
            history, tf.gather(context, batch.query), tf.gather(batch.timestamp, batch.query)
        )
        event = tf.gather(tf.reshape(batch.query, [-1]), batch.slot)
        domain = tf.gather(batch.domain, event)
        requests = self.requests(states, batch.slot, domain, tf.gather(context, event))
        logits = self.score(requests, tf.gather(items, event[:, None]))
        visible = history.visible()
        record = self.track_record(
            tf.gather(batch.keys, batch.history),
            tf.gather(batch.label, batch.history),
            visible,
            tf.gather(batch.keys, batch.query),
            domain=tf.gather(batch.domain, batch.query),
        )
        logits = tf.reshape(logits, [-1]) + tf.gather(tf.reshape(record, [-1]), batch.slot)
        return Pass(items, inputs, visible, states, requests, event, domain, logits)

    def track_record(self, *inputs: tf.Tensor, domain: tf.Tensor) -> tf.Tensor:
        """`TrackRecord` in domains with skips. Against sampled negatives it would cost too much."""
        if len(self.without_skips) == self.domains:
            return tf.zeros_like(domain, tf.float32)
        return self.record(*inputs, domain) * self.has_skips(domain)

    def has_skips(self, domain: tf.Tensor) -> tf.Tensor:
        return tf.gather([float(n not in self.without_skips) for n in range(self.domains)], domain)

    def score_negatives(
        self, rows: tf.Tensor, batch: Batch, forward: Pass, domain: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Which scored events are of a domain, and their logits for that domain's negatives."""
        chosen = tf.where(tf.equal(forward.domain, domain))[:, 0]
        requests = Requests(*(tf.gather(part, chosen) for part in forward.requests))
        return chosen, self.score(requests, self.item_encoder(embed(rows, batch.negatives[domain])))

    def predict(self, rows: tf.Tensor, batch: Batch, explain: bool = False) -> dict[str, tf.Tensor]:
        """Each scored event's `logits`, and its `negative_logits` if its domain has no skips."""
        forward = self(rows, batch)
        negatives = tf.zeros([tf.size(forward.logits), tf.shape(batch.negatives)[1]])
        for domain in self.without_skips:
            chosen, logits = self.score_negatives(rows, batch, forward, domain)
            negatives = tf.tensor_scatter_nd_update(negatives, chosen[:, None], logits)
        outputs = {"logits": forward.logits, "negative_logits": negatives}
        if explain:
            items = tf.gather(forward.items, forward.event) + self.common
            affinities = tf.unstack(tf.linalg.matvec(forward.requests.users, items), axis=1)
            terms = self.fusion.contributions(affinities, self.width)
            states = tf.reshape(forward.states, [self.domains, 2, -1, self.width])
            outputs["contributions"] = tf.stack(terms, 1)
            outputs["representations"] = tf.gather(tf.transpose(states, [2, 0, 1, 3]), batch.slot)
        return outputs


def embed(rows: tf.Tensor, fields: tf.Tensor) -> tf.Tensor:
    return tf.add_n([tf.gather(rows, field) for field in tf.unstack(fields, axis=-1)])
