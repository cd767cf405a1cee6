"""Divides events by user, so that one process needs time and memory for one shard at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import feather
from pydantic import BaseModel

from a2dcdr.data_tools.ragged import Array, codes

Key = TypeVar("Key", int, "Shard")

NEVER = 2**62


class Shard(NamedTuple):
    """It scores its users' events from `since` up to `until`. Any others are there as history."""

    number: int
    since: int = 0
    until: int = NEVER


class Sharding(BaseModel, frozen=True):
    """Users share `count` shards. One who would fill a shard alone is cut by time instead."""

    count: int
    cuts: dict[int, tuple[int, ...]]  # by the user's hash

    @classmethod
    def of(cls, sample: pa.Table, events: int, earlier_events: int, size: int) -> "Sharding":
        """Takes a uniform sample of the events, and aims at shards of `size` events."""
        user, time = (sample[name].to_numpy() for name in ("user_hash", "timestamp"))
        step = max(1, size * len(sample) // events)
        users, counts = np.unique(user, return_counts=True)
        cuts = {
            int(busy): tuple(np.unique(np.sort(time[user == busy])[step::step]).tolist())
            for busy in users[counts > step]
        }
        return cls(count=-(-(events + earlier_events) // size), cuts=cuts)

    def divide(
        self, table: pa.Table, history_limit: int, held_out_since: int
    ) -> Iterator[tuple[Shard, pa.Table]]:
        """Takes any piece of the events. A table without times goes to all of its users' shards."""
        for number, (user, cuts) in enumerate(self.cuts.items(), self.count):
            is_busy = table["user_hash"].to_numpy() == np.uint64(user)
            if is_busy.any():
                busy, table = table.filter(is_busy), table.filter(~is_busy)
                for shard in (Shard(number, *times) for times in pairwise([0, *cuts, NEVER])):
                    if len(part := _needed(busy, shard, history_limit, held_out_since)):
                        yield shard, part
        yield from ((Shard(number), part) for number, part in by_shard(table, self.count))


def by_shard(events: pa.Table, shards: int) -> Iterator[tuple[int, pa.Table]]:
    """Splits events so that all of a user's go to the same shard."""
    shard = events["user_hash"].to_numpy() % np.uint64(shards)
    order = np.argsort(shard, kind="stable")
    bounds = np.searchsorted(shard[order], np.arange(shards + 1, dtype=np.uint64))
    for number in np.flatnonzero(np.diff(bounds)):
        yield int(number), events.take(order[bounds[number] : bounds[number + 1]])


def regroup(
    pieces: Iterable[tuple[Key, pa.Table]], folder: Path
) -> Iterator[tuple[Key, list[pa.Table]]]:
    """Beam's GroupByKey, on disk."""
    paths = defaultdict(list)
    for number, (key, piece) in enumerate(pieces):
        paths[key].append(folder / f"piece-{number}.arrow")
        feather.write_feather(piece, paths[key][-1])
    for key in sorted(paths):
        yield key, [feather.read_table(path) for path in paths[key]]


def _needed(events: pa.Table, shard: Shard, limit: int, held_out_since: int) -> pa.Table:
    """One user's events in a shard, and those that may be in a history which it begins with.

    What is among a user's latest events is among the latest of its own piece, so pieces can be
    divided apart.
    """
    if "timestamp" not in events.column_names:
        return events
    time, domain = events["timestamp"].to_numpy(), codes(events["domain"])
    kept: Array = (time >= shard.since) & (time < shard.until)
    for end in {shard.since, min(shard.since, held_out_since)}:
        for number in np.unique(domain[time < end]):
            earlier = (time < end) & (domain == number)
            kept |= earlier & (time >= np.sort(time[earlier])[-limit:][0])
    return events.filter(kept)
