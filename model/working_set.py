"""The rows that a run's events touch, and those events, kept on disk for the epochs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from a2dcdr.data_tools.fold import Fold
from a2dcdr.data_tools.ragged import Array, begins_run
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.row_index import RowIndex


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
        tally, paths, events = Fold(_merge), [], 0
        tally.add(np.column_stack([fallback_keys.ravel(), np.zeros((fallback_keys.size, 2), int)]))
        for number, chunk in enumerate(chunks):
            for keys in chunk.keys.T:
                tally.add(np.column_stack([keys, chunk.scored, chunk.timestamp]))
            events += int(chunk.scored.sum())
            paths.append(folder / f"chunk-{number}.npz")
            np.savez(paths[-1], **vars(chunk))
        keys, counts, last_seen = tally.result().T.copy()
        return cls(RowIndex(Table(keys, counts), fallback_keys), last_seen, paths, events)


def read_chunk(path: Path) -> KeyedTimelines:
    with np.load(path) as arrays:
        return KeyedTimelines(**arrays)


def _merge(tallies: list[Array]) -> Array:
    """A tally's columns are a key, its count, and when it was last seen."""
    joined = np.concatenate(tallies)
    keys, counts, seen = joined[np.argsort(joined[:, 0])].T
    starts = np.flatnonzero(begins_run(keys))
    return np.column_stack(
        [keys[starts], np.add.reduceat(counts, starts), np.maximum.reduceat(seen, starts)]
    )
