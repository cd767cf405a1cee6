"""A version's table: its own segment of changes, over the segments of the versions before it."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from a2dcdr.embedding_store.segment import (
    NO_KEYS,
    Array,
    Link,
    Segment,
    open_segment,
    read_header,
    write_segment,
)
from a2dcdr.errors import StoreError

MAX_SEGMENTS = 6
_PIECE = 65_536
_FEW = 256
_GUESSES = 3
_MOST_WARMED_BYTES = 1 << 30

Fetch = Callable[..., None]  # makes sure that the given files and folders are on this machine


def in_place(*paths: Path) -> None:
    """The `Fetch` of a root that is a folder."""


class Table:
    """Immutable. An entry's *position* counts through the segments, which are newest first."""

    def __init__(self, segments: Sequence[Segment], size: int) -> None:
        self.segments = segments
        self.size = size
        self._starts = np.cumsum([0, *(len(segment.keys) for segment in segments)])
        self._changes: tuple[Array, Array] | None = None  # keys, and their positions or -1

    @classmethod
    def of(cls, keys: Array, **columns: Array) -> "Table":
        """A table in memory. The keys are sorted and distinct."""
        return cls([Segment(keys, columns)], len(keys))

    @classmethod
    def open(cls, folder: Path, link: Link, earlier: Path, fetch: Fetch = in_place) -> "Table":
        """`earlier` has a folder of segments for each version that this one may build on."""
        fetch(folder)
        headers = [read_header(folder)]
        segments = [open_segment(folder, headers[0], link)]
        while after := headers[-1].after:
            if len(segments) == MAX_SEGMENTS:
                raise StoreError(f"The table in {folder} is damaged: a segment is repeated.")
            place = earlier / str(after.version) / folder.name
            fetch(place)
            headers.append(read_header(place))
            segments.append(open_segment(place, headers[-1], after))
        return cls(segments, headers[0].size)

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Each key's position, and whether it is there. If not, it is some entry's position."""
        if self._changes:
            positions, found = _search(self.segments[-1].keys, keys)
            place, changed = _search(self._changes[0], keys)
            positions = np.where(
                changed, self._changes[1].take(place), positions + self._starts[-2]
            )
            found = (found | changed) & (positions >= 0)
            return positions * found, found
        positions, found = _search(self.segments[0].keys, keys)
        if len(self.segments) > 1:
            flat, places, there = keys.ravel(), positions.reshape(-1), found.reshape(-1)
            open_ = np.flatnonzero(~there)
            for (newer, segment), start in zip(
                pairwise(self.segments), self._starts[1:], strict=False
            ):
                if len(newer.removed):
                    open_ = open_[~_search(newer.removed, flat[open_])[1]]
                local, hit = _search(segment.keys, flat[open_])
                places[open_], there[open_] = local + start, hit
                open_ = open_[~hit]
            places[~there] = 0
        return positions, found

    def take(self, column: str, positions: Array) -> Array:
        if len(self.segments) == 1:
            return self.segments[0].columns[column].take(positions, 0)
        # Most entries lie in the oldest segment, so the others only amend what it gives.
        flat, oldest = positions.ravel(), self.segments[-1].columns[column]
        values = oldest.take(np.maximum(flat - self._starts[-2], 0), 0)
        newer = np.flatnonzero(flat < self._starts[-2])
        newer = newer[flat[newer].argsort()]
        ordered = flat[newer]
        bounds = pairwise(ordered.searchsorted(self._starts[:-1]).tolist())
        for segment, start, (low, high) in zip(self.segments, self._starts, bounds, strict=False):
            values[newer[low:high]] = segment.columns[column].take(ordered[low:high] - start, 0)
        return values.reshape(*positions.shape, *values.shape[1:])

    def get(self, column: str, keys: Array) -> Array:
        """The keys' values, with zeros for those that are not there."""
        positions, found = self.find(keys)
        known = self.take(column, positions[found])
        values = np.zeros((*keys.shape, *known.shape[1:]), known.dtype)
        values[found] = known
        return values

    def scan(self, *columns: str) -> Iterator[tuple[Array, ...]]:
        """Every entry's key and columns, in the order of the keys, a piece at a time."""
        for keys in mentioned(self.segments):
            positions, found = self.find(keys)
            yield keys[found], *(self.take(column, positions[found]) for column in columns)

    def warm(self, column: str) -> None:
        """Prepares for many lookups: indexes the newer segments as one, and touches each page."""
        if len(self.segments) > 2 and not self._changes:
            keys = np.concatenate(list(mentioned(self.segments[:-1])))
            positions, found = self.find(keys)
            self._changes = keys, np.where(found, positions, -1)
        for segment in self.segments:
            for array in (segment.keys, segment.columns[column]):
                if isinstance(array, np.ndarray) and array.nbytes <= _MOST_WARMED_BYTES:
                    array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].sum()

    def updated(self, keys: Array, **columns: Array) -> "Table":
        """This table with entries added or replaced. The keys are sorted and distinct."""
        size = self.size + int(np.sum(~self.find(keys)[1]))
        return Table([Segment(keys, columns), *filter(len, self.segments)], size)

    def without(self, keys: Array) -> "Table":
        removed = np.unique(keys[self.find(keys)[1]])
        if not len(removed):
            return self
        columns = {name: self.take(name, NO_KEYS) for name in self.segments[0].columns}
        segments = [Segment(NO_KEYS, columns, removed), *filter(len, self.segments)]
        return Table(segments, self.size - len(removed))

    def save(self, folder: Path, stamp: int) -> None:
        """Writes the unsaved segments as one, with as few saved ones as will keep lookups quick."""
        sizes = [len(segment) for segment in self.segments]
        count = max(1, sum(segment.link is None for segment in self.segments))
        if 2 * sum(sizes[:-1]) >= sizes[-1]:
            count = len(sizes)
        elif len(sizes) - count >= MAX_SEGMENTS:
            count = len(sizes) - MAX_SEGMENTS + 1
            while count < len(sizes) - 1 and sizes[count] <= sum(sizes[:count]):
                count += 1
        after = self.segments[count].link if count < len(sizes) else None

        def pieces() -> Iterator[dict[str, Array]]:
            for keys in mentioned(self.segments[:count]):
                positions, found = self.find(keys)
                yield {
                    "keys": keys[found],
                    "removed": keys[~found] if after else NO_KEYS,
                    **{
                        name: self.take(name, positions[found]) for name in self.segments[0].columns
                    },
                }

        write_segment(folder, pieces(), stamp, after, self.size)


def mentioned(segments: Sequence[Segment]) -> Iterator[Array]:
    """The keys that the segments set or remove, sorted, in at least one piece of bounded size."""
    lists = [NO_KEYS, *(keys for each in segments for keys in (each.keys, each.removed))]
    cuts = np.unique(np.concatenate([keys[_PIECE::_PIECE] for keys in lists]))
    bounds = [[0, *np.searchsorted(keys, cuts), len(keys)] for keys in lists]
    for piece in range(len(cuts) + 1):
        parts = (keys[at[piece] : at[piece + 1]] for keys, at in zip(lists, bounds, strict=True))
        yield np.unique(np.concatenate(list(parts)))


def _search(among: Array, keys: Array) -> tuple[Array, Array]:
    if not len(among):
        return np.zeros(keys.shape, np.int64), np.zeros(keys.shape, bool)
    if keys.size < _FEW or len(among) < 16 * _FEW:
        positions = np.minimum(among.searchsorted(keys), len(among) - 1)
    else:
        positions = _interpolate(among, keys.ravel()).reshape(keys.shape)
    return positions, among.take(positions) == keys


def _interpolate(among: Array, keys: Array) -> Array:
    """Keys are hashes, so a key's value says about where it lies.

    A binary search waits for memory at each of its steps. Here all keys take a step together.
    """
    scale = len(among) / 2.0**64
    positions = (keys * scale + len(among) / 2).astype(np.int64)
    for _ in range(_GUESSES):
        positions += ((keys - among.take(positions, mode="clip")) * scale).astype(np.int64)
    positions -= 4
    for step in (4, 2, 1):
        positions += step * (among.take(positions + step, mode="clip") <= keys)
    np.clip(positions, 0, len(among) - 1, out=positions)
    below, above = (among.take(positions + step, mode="clip") for step in (0, 1))
    missed = np.flatnonzero((below > keys) | (above <= keys))
    positions[missed] = np.minimum(among.searchsorted(keys[missed]), len(among) - 1)
    return positions
