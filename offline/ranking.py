"""Ranks held-out items among sampled negatives, and in the whole catalogue."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.evaluation.metrics import ranks
from a2dcdr.offline.interactions import HeldOut, Matrix

# One domain's scores, from users, [rows], and their candidates, [rows, candidates].
Scorer: TypeAlias = Callable[[Array, Array], Array]

NO_ITEM = -1
CUTOFF = 10
_CHUNK_ROWS = 64
_CHUNK_SCORES = 32_768
_SCREEN_ITEMS = 2000


def chunks(rows: int, candidates: int) -> Iterator[slice]:
    """Cuts rows into pieces whose features stay near the processor's cache."""
    size = min(_CHUNK_ROWS, max(1, _CHUNK_SCORES // candidates))
    return (slice(start, start + size) for start in range(0, rows, size))


def score(scorer: Scorer, users: Array, candidates: Array) -> Array:
    """NaN where a candidate is `NO_ITEM`, whatever the scorer makes of that."""
    scores = np.empty(candidates.shape, np.float32)
    for rows in chunks(*candidates.shape):
        scores[rows] = scorer(users[rows], candidates[rows])
    return np.where(candidates == NO_ITEM, np.nan, scores)


def draw_candidates(
    seen: Matrix, held_out: HeldOut, negatives: int, random: np.random.Generator
) -> Array:
    """Each answer, then distinct items that are new to its user: [rows, 1 + negatives]."""
    catalogue = np.flatnonzero(seen.getnnz(0))
    candidates = np.full((len(held_out.users), 1 + negatives), NO_ITEM, np.int32)
    candidates[:, 0] = held_out.items
    allowed = np.ones(seen.shape[1], bool)
    for row, user in zip(candidates, held_out.users, strict=True):
        own = np.append(seen.indices[seen.indptr[user] : seen.indptr[user + 1]], row[0])
        drawn = random.choice(catalogue, min(len(catalogue), negatives + len(own)), replace=False)
        allowed[own] = False
        drawn = drawn[allowed[drawn]][:negatives]
        allowed[own] = True
        row[1 : 1 + len(drawn)] = drawn
    return candidates


def sampled_ranks(
    scorer: Scorer, users: Array, candidates: Array, random: np.random.Generator
) -> Array:
    scores = score(scorer, users, candidates)
    return ranks(scores[:, 0], scores[:, 1:], random)


def catalogue_ranks(
    scorer: Scorer, seen: Matrix, held_out: HeldOut, random: np.random.Generator
) -> Array:
    """Exact ranks among all of a user's unseen items, but `CUTOFF + 1` for any beyond the cutoff.

    Most answers are already out of the top among the most popular items. Only the rest meet the
    whole catalogue.
    """
    degrees = seen.getnnz(0)
    catalogue = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]

    def contests(rows: Array, items: Array) -> Iterator[tuple[Array, Array, Array]]:
        for chunk in chunks(len(rows), len(items)):
            users, answers = held_out.users[rows[chunk]], held_out.items[rows[chunk], None]
            barred = (seen[users].toarray()[:, items] > 0) | (items == answers)
            scores = score(scorer, users, np.hstack([answers, np.where(barred, NO_ITEM, items)]))
            yield rows[chunk], scores[:, 0], scores[:, 1:]

    places = np.full(len(held_out.users), CUTOFF + 1)
    hopeful = np.zeros(len(places), bool)
    for rows, answers, rivals in contests(np.arange(len(places)), catalogue[:_SCREEN_ITEMS]):
        hopeful[rows] = np.sum(rivals > answers[:, None], axis=1) < CUTOFF
    for rows, answers, rivals in contests(np.flatnonzero(hopeful), catalogue):
        places[rows] = np.minimum(ranks(answers, rivals, random), CUTOFF + 1)
    return places
