"""The rows that a run's events touch, and those events, kept on disk for the epochs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from a2dcdr.data_tools.ragged import Array, begins_run
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.row_index import RowIndex

_Tally = tuple[Array, Array, Array]  # keys, counts, last seen


@dataclass(frozen=True)
class WorkingSet:
    """Row `i` belongs to `index.table.keys[i]`. The table's values are the rows' counts."""

    index: RowIndex
    last_seen: Array
    chunks: list[Path]
    events: int

    @property
    def counts(self) -> Array:
        return self.index.table.values

    @classmethod
    def gather(
        cls, chunks: Iterable[KeyedTimelines], fallback_keys: Array, folder: Path
    ) -> "WorkingSet":
        """Reads the chunks once, holding one at a time."""
        never = np.zeros(fallback_keys.size, np.int64)
        tallies = [_merge([(fallback_keys.ravel(), never, never)])]
        paths, events = [], 0
        for number, chunk in enumerate(chunks):
            fields = chunk.keys.shape[1]
            counts = np.repeat(chunk.scored.astype(np.int64), fields)
            tallies.append(
                _merge([(chunk.keys.ravel(), counts, np.repeat(chunk.timestamp, fields))])
            )
            if sum(len(tally[0]) for tally in tallies[1:]) > len(tallies[0][0]):
                tallies = [_merge(tallies)]
            events += int(chunk.scored.sum())
            paths.append(folder / f"chunk-{number}.npz")
            np.savez(paths[-1], **vars(chunk))
        keys, counts, last_seen = _merge(tallies)
        index = RowIndex(Table(keys, counts), fallback_keys)
        for path in paths:
            chunk = read_chunk(path)
            np.savez(path, **vars(replace(chunk, keys=index.positions(chunk.keys, chunk.domain))))
        return cls(index, last_seen, paths, events)


def read_chunk(path: Path) -> KeyedTimelines:
    with np.load(path) as arrays:
        return KeyedTimelines(**arrays)


def _merge(tallies: list[_Tally]) -> _Tally:
    keys, counts, seen = map(np.concatenate, zip(*tallies, strict=True))
    order = np.argsort(keys)
    starts = np.flatnonzero(begins_run(keys[order]))
    return (
        keys[order[starts]],
        np.add.reduceat(counts[order], starts),
        np.maximum.reduceat(seen[order], starts),
    )
