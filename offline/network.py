"""A²DCDR on LightGCN: four user representations, scored against items by TAFC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from a2dcdr.data_tools.ragged import Array
from a2dcdr.model.encoders import LightGCN
from a2dcdr.model.layers import TAFC
from a2dcdr.offline.interactions import Graph, edge_list, log_popularity
from a2dcdr.offline.settings import GraphSettings
from a2dcdr.offline.spectrum import spectral_embeddings

_START_SCALE = 0.1
_START_NOISE = 0.01


class Encoded(NamedTuple):
    """A domain's representations. Without the other domain, a user has the specific one alone."""

    users: list[tf.Tensor]  # encompassing and specific, each [users, width]
    items: tf.Tensor  # [items, width]


class GraphNetwork:
    """The embeddings, and the way from them to a logit. Without `random`, they start at zero."""

    def __init__(
        self, graph: Graph, settings: GraphSettings, random: np.random.Generator | None = None
    ) -> None:
        self.settings = settings
        self._tafc = TAFC(settings.fusion == "tafc")
        self._encoders = [
            LightGCN(settings.hops, settings.skipped_hops, joined, settings.item_damping)
            for joined in ([settings.joined, False] if settings.cross_domain else [False])
        ]

        def table(rows: int, width: int, start: Array | float = 0.0) -> tf.Variable:
            shape = rows, width
            noise = random.standard_normal(shape, np.float32) if random else np.zeros(shape)
            return tf.Variable(_START_SCALE * start + _START_NOISE * noise, dtype=tf.float32)

        starts: list[Array | float] = [0.0] * len(graph)
        if random and settings.spectral_start and settings.joined and settings.cross_domain:
            starts = [spectral_embeddings(graph, settings.width, random)] * len(graph)
        elif random and settings.spectral_start:
            starts = [spectral_embeddings([own], settings.width, random) for own in graph]
        self.users = [
            [table(graph[0].shape[0], settings.width, start) for _ in self._encoders]
            for start in starts
        ]
        item_width = settings.width * settings.item_embeddings
        self._items = [table(matrix.shape[1], item_width) for matrix in graph]
        self._popularity_weights = tf.Variable([float(settings.popularity)] * len(graph))

    @property
    def variables(self) -> list[tf.Variable]:
        return [
            *tf.nest.flatten(self.users),
            *(self._items if self.settings.item_embeddings else []),
            *([self._popularity_weights] if self.settings.popularity else []),
        ]

    def encode(self, edges: Sequence[tf.Tensor]) -> list[Encoded]:
        passes = [
            encoder(edges, [tables[kind] for tables in self.users], self._items)
            for kind, encoder in enumerate(self._encoders)
        ]
        return [
            Encoded(
                [users[domain] for users, _ in passes],
                tf.add_n([items[domain] for _, items in passes]) / len(passes),
            )
            for domain in range(len(edges))
        ]

    def vectors(self, table: tf.Tensor, rows: tf.Tensor | None = None) -> tf.Tensor:
        """Representations as they are compared.

        At a fixed length, the few edges that there are cannot be memorised by growing a vector.
        """
        chosen = table if rows is None else tf.gather(table, rows)
        return tf.math.l2_normalize(chosen, -1, 1e-6) if self.settings.cosine_scale else chosen

    def user_vectors(
        self, encoded: Sequence[Encoded], domain: int, users: tf.Tensor | None = None
    ) -> tf.Tensor:
        """The other domain's encompassing representation and this one's two: [users, 3, width]."""
        others = [part.users[0] for i, part in enumerate(encoded) if i != domain]
        tables = (others if self.settings.cross_domain else []) + encoded[domain].users
        return tf.stack([self.vectors(table, users) for table in tables], axis=1)

    def logits(
        self, domain: int, users: tf.Tensor, items: tf.Tensor, popularity: tf.Tensor
    ) -> tf.Tensor:
        """Takes vectors as TAFC does, and the items' log popularity."""
        settings = self.settings
        fused = self._tafc(users * settings.sharpness, items) / settings.sharpness
        if settings.cosine_scale:
            # TAFC gives a mean, so a sum is brought to the same range.
            fused *= settings.cosine_scale / (users.shape[1] if settings.fusion == "sum" else 1)
        return fused + self._popularity_weights[domain] * popularity

    @tf.function(reduce_retracing=True, autograph=False)
    def compare(
        self,
        domain: int,
        users: tf.Tensor,
        items: tf.Tensor,
        popularity: tf.Tensor,
        rows: tf.Tensor,
        candidates: tf.Tensor,
        affinities: bool,
    ) -> tf.Tensor:
        """Looks rows and candidates up in whole tables: [rows, candidates, 1 + affinities]."""
        users, items = tf.gather(users, rows), tf.gather(items, candidates)
        parts = [self.logits(domain, users, items, tf.gather(popularity, candidates))[..., None]]
        if affinities:
            scaled = users * (self.settings.cosine_scale or 1)
            parts.append(tf.matmul(items, scaled, transpose_b=True))
        return tf.concat(parts, 2)

    def propagate(self, graph: Graph) -> list["Snapshot"]:
        """Each domain's representations on this graph, as the weights now stand."""
        edges = [edge_list(matrix) for matrix in graph]
        encoded = self.encode(edges)
        return [Snapshot(self, encoded, domain, own) for domain, own in enumerate(edges)]


class Snapshot:
    """Scores one domain's candidates from representations that were propagated once."""

    def __init__(
        self, network: GraphNetwork, encoded: Sequence[Encoded], domain: int, edges: Array
    ) -> None:
        self._network, self._domain = network, domain
        self.users = network.user_vectors(encoded, domain)  # [users, representations, width]
        self._items = network.vectors(encoded[domain].items)
        self._popularity = tf.constant(log_popularity(edges, len(self._items)))
        self._user_lengths = _log_lengths(encoded[domain].users[0])
        self._item_lengths = _log_lengths(encoded[domain].items)

    def score(self, users: Array, candidates: Array) -> Array:
        return self._compare(users, candidates, False)[..., 0]

    def features(self, users: Array, candidates: Array) -> list[Array]:
        """The logit, each representation's affinity, and the lengths that those leave out."""
        lengths = [self._user_lengths[users, None], self._item_lengths[candidates]]
        return [self._compare(users, candidates, True), *lengths]

    def _compare(self, users: Array, candidates: Array, affinities: bool) -> Array:
        tables = self.users, self._items, self._popularity
        rows = users.astype(np.int32), np.maximum(candidates, 0).astype(np.int32)
        return self._network.compare(self._domain, *tables, *rows, affinities).numpy()


def _log_lengths(table: tf.Tensor) -> Array:
    """A long vector means many neighbours who agree."""
    return np.log(np.linalg.norm(table, axis=1, keepdims=True) + 1e-3)
