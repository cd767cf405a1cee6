"""Ways of dividing scored events: by day, history length, cold start, and columns of the log."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.cells import LIST_SEPARATOR
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import domain_numbers, flatten, reach
from a2dcdr.errors import UserError
from a2dcdr.times import DAY, to_iso

BUILT_IN = ("domain", "day", "history_length", "cold_start")
MISSING = "(missing)"
_OTHER = "(other)"
_COLD_STARTS = ("no history", "other domain only", "own domain only", "both domains")
_LENGTHS = (0, 1, 3, 6, 11, 21, 50, 100, 200, 500)
_MAX_PERIODS = 60
_MAX_RANGES = 8
_MAX_SLICES = 30
_MAX_VALUES = 10_000

Measure = Callable[[Array], dict[str, Any]]  # from the rows of some events to their figures


@dataclass(frozen=True)
class Dimension:
    """Event `i` has the value `names[numbers[i]]`."""

    names: Sequence[str]
    numbers: Array

    def split(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """Divides rows among the values that they have, keeping their order."""
        numbers = self.numbers[rows]
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            yield self.names[number], rows[numbers == number]


def breakdown(measure: Measure, domains: Dimension, rows: Array) -> dict[str, Any]:
    """The figures of the rows together, and under `domains` those of each domain's."""
    parts = {name: measure(part) for name, part in domains.split(rows)}
    together = measure(rows) if len(parts) > 1 else next(iter(parts.values()))
    return together | {"domains": dict(sorted(parts.items()))}


def sliced(measure: Measure, dimensions: Mapping[str, Dimension], rows: Array) -> dict[str, Any]:
    """The rows' breakdown, and under `slices` that of each value of each other dimension."""
    domains = dimensions["domain"]
    slices = {
        name: {value: breakdown(measure, domains, part) for value, part in dimension.split(rows)}
        for name, dimension in dimensions.items()
        if name != "domain"
    }
    return breakdown(measure, domains, rows) | {"slices": slices}


class Categories:
    """A column's values, numbered as its pieces arrive."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._numbers: dict[str, int] = {}
        self._pieces: list[Array] = []

    def add(self, values: pa.ChunkedArray) -> None:
        encoded = values.combine_chunks().dictionary_encode()
        names = (
            str(value or MISSING).replace(LIST_SEPARATOR, "|")
            for value in encoded.dictionary.to_pylist()
        )
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
        if len(self._numbers) > _MAX_VALUES:
            raise UserError(
                f"The column {self._column} has more than {_MAX_VALUES:,} values, too many to "
                "divide events by. Name a column of categories."
            )
        self._pieces.append(np.array(numbers, np.int16)[encoded.indices.to_numpy()])

    def dimension(self) -> Dimension:
        return Dimension(list(self._numbers), np.concatenate(self._pieces))


class Slicer:
    """Notes, in a few bytes for each, which slices the scored events of timelines belong to."""

    def __init__(self, schema: EventSchema, history_limit: int, columns: Sequence[str] = ()):
        self._domains, self._limit = schema.domain_names, history_limit
        self._lengths = [*(length for length in _LENGTHS if length < history_limit), history_limit]
        self._edges = {
            feature.name: feature.boundaries[step - 1 :: step]
            for feature in schema.features
            if feature.name in columns and feature.boundaries
            for step in [len(feature.boundaries) // _MAX_RANGES + 1]
        }
        self._categories = {name: Categories(name) for name in columns if name not in self._edges}
        self._numbers: dict[str, list[Array]] = defaultdict(list)

    def add(self, timelines: pa.RecordBatch) -> None:
        events, offsets = flatten(timelines)
        scored, time = events["scored"].to_numpy() == 1, events["timestamp"].to_numpy()
        domain = domain_numbers(events["domain"], self._domains)
        owner = np.repeat(np.arange(len(timelines)), np.diff(offsets))
        seen = (reach(owner, time, domain == i, self._limit) for i in range(len(self._domains)))
        lengths = np.stack([history.end - history.start for history in seen])
        own = lengths[domain, np.arange(len(domain))]
        numbers = {
            "domain": domain,
            "history_length": np.searchsorted(self._lengths, own, side="right") - 1,
            "cold_start": 2 * (own > 0) + (lengths.sum(axis=0) > own),
            **{name: _range_numbers(events[name], edges) for name, edges in self._edges.items()},
        }
        for name, values in numbers.items():
            self._numbers[name].append(values[scored].astype(np.int8))
        self._numbers["day"].append((time[scored] // DAY).astype(np.int32))
        for name, categories in self._categories.items():
            categories.add(events[name].filter(scored))

    def dimensions(self, users: Array) -> dict[str, Dimension]:
        """Takes the number of each event's user."""
        numbers = {name: np.concatenate(pieces) for name, pieces in self._numbers.items()}
        lengths = [_span(low, high - 1) for low, high in pairwise(self._lengths)]
        return {
            "domain": Dimension(self._domains, numbers["domain"]),
            "cold_start": Dimension(_COLD_STARTS, numbers["cold_start"]),
            "history_length": Dimension(
                [*lengths, f"{self._limit} or more"], numbers["history_length"]
            ),
            "day": _periods(numbers["day"]),
            **{name: Dimension(_ranges(e), numbers[name]) for name, e in self._edges.items()},
            **{name: _pooled(c.dimension(), users) for name, c in self._categories.items()},
        }


def _pooled(dimension: Dimension, users: Array) -> Dimension:
    """Keeps the most frequent values, in that order, and pools the others.

    A value that only one user has is pooled too, since it may well name them.
    """
    names, numbers = dimension.names, dimension.numbers
    some_user = np.zeros(len(names), users.dtype)
    some_user[numbers] = users
    shared = np.flatnonzero(np.bincount(numbers, users != some_user[numbers])).tolist()
    counts = np.bincount(numbers)
    kept = sorted((i for i in shared if names[i] != _OTHER), key=lambda i: (-counts[i], names[i]))
    del kept[_MAX_SLICES:]
    place = np.full(len(names), len(kept), np.int8)
    place[kept] = range(len(kept))
    return Dimension([*(names[i] for i in kept), _OTHER], place[numbers])


def _periods(days: Array) -> Dimension:
    """Single days, or equal runs of days if there would be too many to read."""
    first, last = int(days.min()), int(days.max())
    step = (last - first) // _MAX_PERIODS + 1
    names = [
        _span(to_iso(day * DAY)[:10], to_iso(min(day + step - 1, last) * DAY)[:10])
        for day in range(first, last + 1, step)
    ]
    return Dimension(names, ((days - first) // step).astype(np.int8))


def _span(first: object, last: object) -> str:
    return f"{first}" if first == last else f"{first} to {last}"


def _range_numbers(texts: pa.ChunkedArray, edges: Sequence[float]) -> Array:
    unsigned = pc.utf8_ltrim(texts, "+")  # Arrow reads no plus sign.
    values = pc.if_else(pc.equal(texts, ""), "nan", unsigned).cast(pa.float64()).to_numpy()
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


def _ranges(edges: Sequence[float]) -> list[str]:
    texts = [f"{edge:.12g}" for edge in edges]
    inner = (f"over {low}, to {high}" for low, high in pairwise(texts))
    return [f"up to {texts[0]}", *inner, f"over {texts[-1]}", MISSING]
