"""Direct evidence about a candidate: who has it, and what else they have.

Embeddings of a small width smooth over single shared users, which are what decide the top ranks.
"""

import numpy as np
from scipy import sparse

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.interactions import Graph, edge_list, log_popularity

# A user links every pair of their items. Beyond this many, the links are many and say little.
_MAX_BASKET = 500
# Similarity to this power is about the greatest one alone.
_PEAK = 6
_LINK_FEATURES = 5


class CoOccurrence:
    """Features of users' candidates in one domain."""

    def __init__(self, graph: Graph, domain: int) -> None:
        own = graph[domain]
        # This domain's items come first, so they have the same numbers in both matrices.
        self._history = sparse.hstack([own, *graph[:domain], *graph[domain + 1 :]], "csr")
        self._item_count = own.shape[1]
        self._describe_users_and_items(own)

        baskets = self._history[self._history.getnnz(1) <= _MAX_BASKET]
        self._links = baskets.T.tocsr() @ baskets[:, : self._item_count]  # shared users
        degrees = baskets.getnnz(0).astype(np.float32)
        # The user who asks has the linking item and not the candidate, so is left out of its count.
        self._source_scales = np.maximum(degrees - 1, 1) ** -0.5
        self._target_scales = np.maximum(degrees, 1) ** -0.5
        self._sum_up_links()

    def _describe_users_and_items(self, own: sparse.csr_matrix) -> None:
        activity, own_activity = np.maximum(self._history.getnnz(1), 1), own.getnnz(1)
        degrees = np.maximum(own.getnnz(0), 1)
        mainstream = self._history @ np.log(np.maximum(self._history.getnnz(0), 1)) / activity
        users = [np.log1p(own_activity), np.log1p(activity - own_activity), mainstream]
        audience = own.T @ np.stack([mainstream, np.log(activity), own_activity / activity], 1)
        votes = log_popularity(edge_list(own), self._item_count)
        items = [np.log(degrees), 1 / degrees, votes, *(audience.T / degrees)]
        self._users = np.stack(users, 1).astype(np.float32)
        self._items = np.stack(items, 1).astype(np.float32)

    def _sum_up_links(self) -> None:
        links = self._links
        sources = np.repeat(np.arange(links.shape[0], dtype=np.int32), np.diff(links.indptr))
        links.data[sources == links.indices] = 0
        squares = self._similarity(sources, links.indices, links.data) ** 2
        peaks = sparse.csr_matrix((squares**2 * squares, links.indices, links.indptr), links.shape)
        elsewhere = np.arange(links.shape[0]) >= self._item_count
        self._source_totals = peaks @ np.ones(self._item_count, np.float32) + 1e-20
        self._target_totals = peaks.T @ np.eye(2, dtype=np.float32)[elsewhere.astype(int)] + 1e-20

    def _similarity(self, sources: Array, targets: Array, shared: Array) -> Array:
        return shared * self._source_scales[sources] * self._target_scales[targets]

    def features(self, users: Array, candidates: Array) -> list[Array]:
        """Parts that broadcast to [rows, candidates, features]. A row's candidates must differ."""
        return [
            self._users[users, None],
            self._items.take(candidates, axis=0),
            self._link_features(users, candidates),
        ]

    def _link_features(self, users: Array, candidates: Array) -> Array:
        """Sums over each user's items that share users with the candidate, domain by domain."""
        # Column -1 is spare, for places without a candidate.
        places = np.zeros((len(users), self._item_count + 1), np.int32)
        counting = np.arange(1, candidates.size + 1).reshape(candidates.shape)
        np.put_along_axis(places, candidates, counting, axis=1)

        history = self._history[users]
        links = self._links[history.indices]
        starts = np.arange(len(users)) * places.shape[1]
        reached = places.take(
            np.repeat(starts, np.diff(links.indptr[history.indptr])) + links.indices
        )
        kept = np.flatnonzero(reached)
        sources = history.indices[np.searchsorted(links.indptr, kept, "right") - 1]
        targets, shared = links.indices[kept], links.data[kept]
        elsewhere = (sources >= self._item_count).astype(int)

        similarity = self._similarity(sources, targets, shared)
        peak = similarity**_PEAK
        slots, slot = np.unique((reached[kept] - 1) * 2 + elsewhere, return_inverse=True)
        features = np.zeros((candidates.size * 2, _LINK_FEATURES), np.float32)
        features[slots] = np.stack(
            [
                np.log1p(100 * np.bincount(slot, similarity**2)),
                # One shared user is often chance. A second is not.
                np.log1p(30 * np.bincount(slot, similarity * (1 - 1 / np.maximum(shared, 1)))),
                np.bincount(slot, peak) ** (1 / _PEAK),
                # Whether the two items are each other's closest, and not merely close.
                np.sqrt(np.bincount(slot, peak / self._source_totals[sources])),
                np.sqrt(np.bincount(slot, peak / self._target_totals[targets, elsewhere])),
            ],
            axis=1,
        )
        return features.reshape(*candidates.shape, -1)
