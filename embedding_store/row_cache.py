import threading
from collections.abc import Callable

import numpy as np

from a2dcdr.embedding_store.segment import NO_KEYS, Array

_WAYS = 2
_TAG_BYTES = 24


class RowCache:
    """A fixed number of bytes of rows, by key and stamp.

    A stamp names the version that wrote a row. So no entry is ever stale, and the rows that a new
    version left alone stay cached. A key has two slots to choose from, and takes the one that was
    used longer ago.
    """

    def __init__(self, size: int) -> None:
        self.hits = self.misses = 0
        self._size, self._clock, self._lock = size, 0, threading.Lock()
        self._keys = self._stamps = self._used = NO_KEYS
        self._rows: Array = NO_KEYS

    def prepare(self, like: Array, rows: int) -> None:
        """Takes memory for a table of that many rows like these, unless it has enough already."""
        affordable = self._size // (_WAYS * (like.itemsize * like.shape[1] + _TAG_BYTES))
        slots = _WAYS * min(affordable, 2 << rows.bit_length())
        if not self._suits(like) or slots > len(self._rows):
            # Filled, not merely reserved, or the first calls would wait for the memory.
            values, tags = np.full((slots, like.shape[1]), 0, like.dtype), np.full((3, slots), 0)
            with self._lock:
                self._rows, (self._keys, self._stamps, self._used) = values, tags

    def read(
        self, keys: Array, stamps: Array, like: Array, fetch: Callable[[Array, Array], Array]
    ) -> Array:
        """`fetch` gets the keys and stamps of the rows that are missing."""
        if not len(self._rows) or not self._suits(like):
            self.misses += len(keys)
            return fetch(keys, stamps)
        with self._lock:
            first = keys % (len(self._rows) // _WAYS) * _WAYS
            slots = first + (self._keys[first] != keys)
            hit = (self._keys[slots] == keys) & (self._stamps[slots] == stamps)
            rows, missing, table = self._rows.take(slots, 0), np.flatnonzero(~hit), self._rows
            self._clock += 1
            self._used[slots[hit]] = self._clock
            self.hits += len(keys) - len(missing)
            self.misses += len(missing)
        if not len(missing):
            return rows
        keys, stamps, first = keys[missing], stamps[missing], first[missing]
        rows[missing] = fetched = fetch(keys, stamps)
        with self._lock:
            if table is self._rows:
                second = (self._keys[first] != keys) & (
                    (self._keys[first + 1] == keys) | (self._used[first + 1] < self._used[first])
                )
                slots, chosen = np.unique(first + second, return_index=True)
                self._keys[slots], self._stamps[slots] = keys[chosen], stamps[chosen]
                self._rows[slots], self._used[slots] = fetched[chosen], self._clock
        return rows

    def _suits(self, like: Array) -> bool:
        return (self._rows.shape[1:], self._rows.dtype) == (like.shape[1:], like.dtype)
