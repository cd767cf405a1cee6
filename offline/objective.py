"""Equation 12 on the graph."""

from collections.abc import Sequence
from itertools import permutations

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.losses import CLUB, DCMMD, Reconstructor
from a2dcdr.offline.batches import Batch
from a2dcdr.offline.network import Encoded, GraphNetwork


class Objective:
    """The losses, with the networks that exist for training only.

    With a `target`, alignment runs towards that domain alone, as in the paper. Without one, each
    domain is the other's source.
    """

    def __init__(self, network: GraphNetwork, target: int | None = None) -> None:
        self._network, self._settings = network, network.settings
        domains = range(len(network.users))
        self._shares = [1 if target in (None, i) else self._settings.source_share for i in domains]
        self._alignments = {
            direction: DCMMD()
            for direction in permutations(domains, 2)
            if target in (None, direction[1])
        }
        self._clubs = [CLUB() for _ in domains]
        self._reconstructors = [
            Reconstructor(self._settings.reconstructor_activation) for _ in domains
        ]

    @property
    def variables(self) -> list[tf.Variable]:
        layers: list[keras.layers.Layer] = [
            *self._alignments.values(),
            *self._clubs,
            *self._reconstructors,
        ]
        return self._network.variables + [v for layer in layers for v in layer.trainable_variables]

    def terms(self, batches: Sequence[Batch], probes: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each term, weighted. The auxiliary losses take the users in `probes`."""
        encoded = self._network.encode([batch.edges for batch in batches])
        clicks = [self._click_loss(encoded, i, batch) for i, batch in enumerate(batches)]
        terms = {"click": tf.add_n(clicks)}
        if self._settings.cross_domain:
            active = [tf.gather(batch.active, probes) for batch in batches]
            terms |= self._auxiliary_losses(encoded, probes, active)
        return terms

    def _click_loss(self, encoded: Sequence[Encoded], domain: int, batch: Batch) -> tf.Tensor:
        network = self._network
        users = network.user_vectors(encoded, domain, batch.users)

        def logits(items: tf.Tensor) -> tf.Tensor:
            vectors = network.vectors(encoded[domain].items, items)
            return network.logits(domain, users, vectors, tf.gather(batch.popularity, items))

        if self._settings.loss == "softmax":
            rivals = tf.reduce_logsumexp(logits(batch.negatives) - batch.oversampling, 1, True)
            losses = tf.nn.softplus(rivals - logits(batch.answers[:, None]))
        else:
            scores = logits(tf.concat([batch.answers[:, None], batch.negatives], 1))
            losses = tf.nn.softplus(tf.concat([-scores[:, :1], scores[:, 1:]], 1))  # equation 11
        return tf.math.divide_no_nan(tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32))

    def _auxiliary_losses(
        self, encoded: Sequence[Encoded], probes: tf.Tensor, active: Sequence[tf.Tensor]
    ) -> dict[str, tf.Tensor]:
        settings, network = self._settings, self._network
        pairs = [[network.vectors(table, probes) for table in part.users] for part in encoded]
        terms = {}
        if settings.alignment:
            terms["alignment"] = settings.alignment * sum(
                dc_mmd(pairs[source][0], *pairs[target], active[source], active[target])
                for (source, target), dc_mmd in self._alignments.items()
            )
        if settings.disentanglement:
            bounds, fits = zip(
                *(club(*pairs[i], active[i]) for i, club in enumerate(self._clubs)), strict=True
            )
            terms["disentanglement"] = settings.disentanglement * self._weigh(bounds)
            terms["club_fit"] = tf.add_n(fits)
        if settings.reconstruction:
            originals = [
                tf.concat([tf.gather(table, probes) for table in tables], 1)
                for tables in network.users
            ]
            terms["reconstruction"] = settings.reconstruction * self._weigh(
                [
                    reconstructor(originals[i], *pairs[i], active[i])
                    for i, reconstructor in enumerate(self._reconstructors)
                ]
            )
        return terms

    def _weigh(self, losses: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.add_n([share * loss for share, loss in zip(self._shares, losses, strict=True)])
