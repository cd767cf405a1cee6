"""Timelines to batches.

A batch is whole timelines laid end to end, with no padding. Its scored events are grouped in blocks
of neighbours. The histories of a block's events overlap or adjoin, so together they are one short
stretch of each domain's events, and attention runs over that stretch alone. A batch therefore costs
about the same for each event however its users' lengths are mixed, and needs no length buckets.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array, begins_run, expand, run_start, to_offsets
from a2dcdr.data_tools.timelines import reach

_BLOCK = 16
_UNSCORED_COST = 0.25


@dataclass(frozen=True)
class KeyedTimelines:
    """Timelines after the feature step. Timeline `i` is events `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    keys: Array  # [events, fields]
    domain: Array
    timestamp: Array
    label: Array
    scored: Array
    weight: Array

    @classmethod
    def of(cls, offsets: Array, features: Mapping[str, Array]) -> "KeyedTimelines":
        return cls(
            offsets,
            np.reshape(features["keys"], (offsets[-1], -1)),
            np.asarray(features["domain"], np.int32),
            np.asarray(features["timestamp"]),
            np.asarray(features["label"], np.int32),
            np.asarray(features["scored"], bool),
            np.asarray(features.get("weight", np.ones(offsets[-1])), np.float32),
        )

    def take(self, timelines: Array) -> "KeyedTimelines":
        starts, stops = self.offsets[timelines], self.offsets[timelines + 1]
        events = expand(starts, stops)
        columns = {name: array[events] for name, array in vars(self).items() if name != "offsets"}
        return KeyedTimelines(to_offsets(stops - starts), **columns)

    def scoring(self, events: Array) -> "KeyedTimelines":
        """Scores only those of the scored events that are marked."""
        return replace(self, scored=self.scored & events)

    def groups(
        self, size: int, random: np.random.Generator | None = None
    ) -> Iterator["KeyedTimelines"]:
        """Splits into even groups of about `size` scored events, shuffled if given a generator."""
        counts = np.diff(to_offsets(self.scored)[self.offsets])
        order = np.flatnonzero(counts)
        if not len(order):
            return
        if random is not None:
            random.shuffle(order)
        before = to_offsets(counts[order])
        group = before[:-1] * -(-before[-1] // size) // before[-1]
        for timelines in np.split(order, np.flatnonzero(begins_run(group))[1:]):
            yield self.take(timelines)


class Batch(NamedTuple):
    """Arrays on their way in, tensors inside the model."""

    fields: Array  # [events, fields], indices into the batch's rows
    keys: Array  # [events, fields]
    domain: Array  # [events]
    timestamp: Array  # [events]
    label: Array  # [events]
    history: Array  # [domains, blocks, stretch], indices of events
    start: Array  # [domains, blocks, queries], indices into the stretch
    end: Array  # [domains, blocks, queries]
    query: Array  # [blocks, queries], indices of events
    slot: Array  # [scored], each scored event's place in the flattened `query`
    negatives: Array  # [domains, negatives, item fields], indices into the batch's rows


def make_batch(
    timelines: KeyedTimelines, positions: Array, negatives: Array, history_limit: int
) -> tuple[Array, Batch]:
    """Takes the positions of the keys' rows, and of the negatives'. Also returns the rows used."""
    scored = np.flatnonzero(timelines.scored)
    cost = np.arange(len(scored)) * (1 - _UNSCORED_COST) + (scored - scored[0]) * _UNSCORED_COST
    opens = begins_run(cost // _BLOCK)
    block, place = np.cumsum(opens) - 1, np.arange(len(scored)) - run_start(opens)
    # A block's spare slots repeat its first event, and their results are never read.
    query = np.repeat(scored[opens][:, None], place.max() + 1, axis=1)
    query[block, place] = scored

    owner = np.repeat(np.arange(len(timelines.offsets) - 1), np.diff(timelines.offsets))
    reaches = [
        reach(owner, timelines.timestamp, timelines.domain == domain, history_limit)
        for domain in range(len(negatives))
    ]
    origin = np.stack([seen.start[query[:, :1]] for seen in reaches])
    start = np.stack([seen.start[query] for seen in reaches]) - origin
    end = np.stack([seen.end[query] for seen in reaches]) - origin
    stretch = origin + np.arange(max(end.max(), 1))
    history = np.stack(
        [
            np.append(seen.members, 0).take(indices, mode="clip")
            for seen, indices in zip(reaches, stretch, strict=True)
        ]
    )

    used = np.concatenate([positions.ravel(), negatives.ravel()])
    rows, local = np.unique(used, return_inverse=True)
    fields, negative_fields = np.split(local.astype(np.int32), [positions.size])
    return rows, Batch(
        fields=fields.reshape(positions.shape),
        keys=timelines.keys,
        domain=timelines.domain,
        timestamp=timelines.timestamp,
        label=timelines.label,
        history=history.astype(np.int32),
        start=start.astype(np.int32),
        end=end.astype(np.int32),
        query=query.astype(np.int32),
        slot=(block * query.shape[1] + place).astype(np.int32),
        negatives=negative_fields.reshape(negatives.shape),
    )
