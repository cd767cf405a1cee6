"""The rows that a run's events touch, and those events, kept on disk for the epochs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from a2dcdr.data_tools.fold import Fold
from a2dcdr.data_tools.ragged import Array, begins_run
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.features import blank_events, event_keys
from a2dcdr.model.items import with_known_features
from a2dcdr.model.row_index import RowIndex
from a2dcdr.model.tables import Tables


@dataclass(frozen=True)
class WorkingSet:
    """Row `i` belongs to `keys[i]`. Keys that are not admitted share their field's fallback row."""

    tables: Tables  # with this run's counts, but not yet its rows
    keys: Array
    scored_keys: Array  # of the events to train on, admitted or not
    index: RowIndex
    chunks: list[Path]
    events: int
    mean_weight: float

    @classmethod
    def gather(
        cls,
        chunks: Iterable[KeyedTimelines],
        description: ModelDescription,
        tables: Tables,
        expired_before: int,
        folder: Path,
    ) -> "WorkingSet":
        """Reads the chunks once, holding one at a time. `tables` has this run's items on top."""
        schema = description.events
        fallbacks = event_keys(schema, blank_events(schema)).numpy()
        tally, paths, events, weight = Fold(_merge), [], 0, 0.0
        tally.add(np.column_stack([fallbacks.ravel(), np.zeros((fallbacks.size, 2), int)]))
        for number, chunk in enumerate(chunks):
            for keys in with_known_features(tables.items, schema, chunk.keys, chunk.domain).T:
                tally.add(np.column_stack([keys, chunk.scored, chunk.timestamp * chunk.scored]))
            events += int(chunk.scored.sum())
            weight += float(chunk.weight[chunk.scored].sum(dtype=np.float64))
            paths.append(folder / f"chunk-{number}.npz")
            np.savez(paths[-1], **vars(chunk))
        keys, counts, last_seen = tally.result().T.copy()

        # Being in a history is not being seen: it neither counts nor keeps a row alive.
        is_fallback = np.isin(keys, fallbacks)
        seen = (counts > 0) | is_fallback
        tables = tables.expired(expired_before, keys[seen], tables.items.segments[0].keys)
        counts += tables.counts.get("count", keys)
        last_seen = np.maximum(last_seen, tables.counts.get("last_seen", keys))
        counted = tables.counts.updated(keys[seen], count=counts[seen], last_seen=last_seen[seen])
        earned = seen & (counts >= description.settings.retention.min_count)
        admitted = keys[earned | is_fallback | tables.rows.find(keys)[1]]
        index = RowIndex(Table.of(admitted), fallbacks)
        tables = replace(tables, counts=counted)
        return cls(tables, admitted, keys[seen], index, paths, events, weight / events or 1.0)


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
