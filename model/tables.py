"""A version's three tables, and the rules by which their entries go."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import TABLES, VersionFiles
from a2dcdr.embedding_store.segment import NO_KEYS
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.description import ModelDescription


@dataclass(frozen=True)
class Tables:
    rows: Table  # of admitted keys: `values`, Adagrad's `squares`, and the writer's `stamp`
    counts: Table  # of every key: its training events' `count`, and when it was `last_seen`
    items: Table  # the catalogue: `domain`, `id`, the `features`' keys, and when they are `as_of`

    @classmethod
    def of(cls, files: VersionFiles) -> "Tables":
        return cls(*map(files.table, TABLES))

    @classmethod
    def empty(cls, description: ModelDescription) -> "Tables":
        values = np.zeros((0, description.settings.model.width), description.row_type)
        features = np.zeros((0, len(description.events.item_fields) - 1), np.int64)
        return cls(
            Table.of(NO_KEYS, values=values, squares=np.zeros(0, np.float32)),
            Table.of(NO_KEYS, count=NO_KEYS, last_seen=NO_KEYS),
            Table.of(NO_KEYS, features=features, as_of=NO_KEYS),
        )

    def save(self, files: VersionFiles) -> None:
        for name in TABLES:
            getattr(self, name).save(files.segments / name, files.stamp)

    def expired(self, before: int, spared: Array, spared_items: Array) -> "Tables":
        """Without the keys and items that were last seen before a time."""
        stale = [keys[seen < before] for keys, seen in self.counts.scan("last_seen")]
        gone = [keys[np.abs(time) < before] for keys, time in self.items.scan("as_of")]
        items = self.items.without(np.setdiff1d(np.concatenate(gone), spared_items))
        return replace(self._without(np.setdiff1d(np.concatenate(stale), spared)), items=items)

    def within(self, capacity: int | None, spared: Array) -> "Tables":
        """Without the rows that were seen longest ago, if there are too many."""
        if capacity is None or self.rows.size <= capacity:
            return self
        keys = np.concatenate([keys[~np.isin(keys, spared)] for (keys,) in self.rows.scan()])
        oldest = np.argsort(self.counts.get("last_seen", keys), kind="stable")
        return self._without(keys[oldest[: self.rows.size - capacity]])

    def _without(self, keys: Array) -> "Tables":
        """Their counts go too, so that they have to earn admission again."""
        return replace(self, rows=self.rows.without(keys), counts=self.counts.without(keys))


@dataclass(frozen=True)
class _LazyColumn:
    read: Callable[[Array], Array]

    def take(self, positions: Array, axis: int) -> Array:
        return self.read(positions)


def lazy_column(read: Callable[[Array], Array]) -> Array:
    """A column that is never whole in memory. A table only ever `take`s pieces of its columns."""
    return cast(Array, _LazyColumn(read))
