"""Summaries of what a model does inside: TAFC's terms, and a map of users' representations.

They take what `VersionScorer.explain` gives for each scored event: its `domain`, `contributions`
[events, terms], `representations` [events, domains, 2, width] and `history_length`
[events, domains].
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array

TERMS = ("other domain, encompassing", "own domain, encompassing", "own domain, specific")
_KINDS = ("encompassing", "specific")
_SAMPLE_EVENTS = 20_000
_POINTS_PER_GROUP = 300


class TimelineSample:
    """The first timelines that it is given. Users come in the order of a hash, so at random."""

    def __init__(self) -> None:
        self._pieces: list[pa.RecordBatch] = []
        self._room = _SAMPLE_EVENTS

    def add(self, timelines: pa.RecordBatch) -> None:
        if self._room > 0:
            events = np.cumsum(timelines.column(0).value_lengths().to_numpy())
            # Unlike a slice, a copy lets go of the rest.
            self._pieces.append(timelines.take(np.flatnonzero(events <= _SAMPLE_EVENTS)))
            self._room -= events[-1]

    def timelines(self) -> pa.RecordBatch:
        return pa.Table.from_batches(self._pieces).combine_chunks().to_batches()[0]


def contributions(explanation: Mapping[str, Array], domains: Sequence[str]) -> list[dict[str, Any]]:
    """Each term's share of the terms' absolute size, for each domain and for its cold users."""
    values, lengths = np.abs(explanation["contributions"]), explanation["history_length"]
    rows = []
    for number, name in enumerate(domains):
        mine = explanation["domain"] == number
        cold = mine & (lengths[:, number] == 0) & lengths.any(axis=1)
        for events, chosen in [("all", mine), ("history in the other domain only", cold)]:
            sizes = values[chosen].sum(axis=0, dtype=np.float64)
            if sizes.sum() > 0:
                shares = dict(zip(TERMS[-len(sizes) :], sizes / sizes.sum(), strict=True))
                rows.append(
                    {"domain": name, "users": events, "events": int(chosen.sum()), "shares": shares}
                )
    return rows


def representation_map(
    explanation: Mapping[str, Array], domains: Sequence[str]
) -> tuple[dict[str, Array], Array] | None:
    """Each group's points on the two principal components, and those components' variance shares.

    An empty history gives everyone much the same vector, so it gives no point.
    """
    random, groups = np.random.default_rng(0), {}
    reads_other_domain = explanation["contributions"].shape[1] == len(TERMS)
    for number, name in enumerate(domains):
        read = reads_other_domain | (explanation["domain"] == number)
        events = np.flatnonzero(read & (explanation["history_length"][:, number] > 0))
        chosen = random.permutation(events)[:_POINTS_PER_GROUP]
        for i, kind in enumerate(_KINDS if len(chosen) else ()):
            groups[f"{name}, {kind}"] = explanation["representations"][chosen, number, i]
    if not groups:
        return None
    vectors = np.concatenate(list(groups.values()), dtype=np.float64)
    centre = vectors.mean(axis=0)
    if not np.isfinite(centre).all() or not np.any(vectors - centre):
        return None
    _, spread, axes = np.linalg.svd(vectors - centre, full_matrices=False)
    points = {name: (group - centre) @ axes[:2].T for name, group in groups.items()}
    return points, spread[:2] ** 2 / np.sum(spread**2)
