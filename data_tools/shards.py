"""Regroups events by user on disk, so that one process needs memory for one shard at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather


def by_shard(events: pa.Table, shards: int) -> Iterator[tuple[int, pa.Table]]:
    """Splits events so that all of a user's go to the same shard."""
    shard = events["user_hash"].to_numpy() % np.uint64(shards)
    order = np.argsort(shard, kind="stable")
    bounds = np.searchsorted(shard[order], np.arange(shards + 1, dtype=np.uint64))
    for number in np.flatnonzero(np.diff(bounds)):
        yield int(number), events.take(order[bounds[number] : bounds[number + 1]])


def regroup(tables: Iterable[pa.Table], shards: int, folder: Path) -> Iterator[list[pa.Table]]:
    """Yields each shard's pieces, as Beam's GroupByKey does after `by_shard`."""
    paths = defaultdict(list)
    for number, events in enumerate(tables):
        for shard, piece in by_shard(events, shards):
            paths[shard].append(folder / f"events-{shard}-{number}.arrow")
            feather.write_feather(piece, paths[shard][-1])
    for shard in sorted(paths):
        yield [feather.read_table(path) for path in paths[shard]]
