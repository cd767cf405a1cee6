"""A user's history as it is stored: one string of bytes.

It holds each event's values as text: the time, domain, item, label and features. They are joined by
a byte that UTF-8 never uses. Times are padded with zeros, so that events sort as timelines do.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Event = tuple[bytes, ...]

COLUMNS = ("timestamp", "domain", "item_id", "label")
_JOINT = b"\xff"
_TIME_DIGITS = 14
_SAME_EVENT_GAP = 60_000


class Stored(NamedTuple):
    user_id: bytes
    last_event: int
    events: bytes


def time_text(milliseconds: int) -> bytes:
    return b"%0*d" % (_TIME_DIGITS, milliseconds)


def join(events: Iterable[Event]) -> bytes:
    return _JOINT.join(chain.from_iterable(events))


def split(history: bytes, features: int) -> list[Event]:
    values = iter(history.split(_JOINT))
    return list(zip(*[values] * (len(COLUMNS) + features), strict=False))


def length(history: bytes, features: int) -> int:
    return (history.count(_JOINT) + 1) // (len(COLUMNS) + features)


def with_recorded(logged: list[Event], recorded: list[Event]) -> list[Event]:
    """Leaves out each recorded event that the log has too, though its clock may differ a little."""
    if not recorded:
        return logged
    horizon = int(logged[-1][0]) + _SAME_EVENT_GAP if logged else -1
    unmatched: dict[Event, list[int]] = {}
    for event in logged if int(recorded[0][0]) < horizon else ():
        unmatched.setdefault(event[1:3], []).append(int(event[0]))
    events = list(logged)
    for event in recorded:
        times = unmatched.get(event[1:3], ())
        twin = next((t for t in times if abs(t - int(event[0])) < _SAME_EVENT_GAP), None)
        if twin is None:
            events.append(event)
        else:
            unmatched[event[1:3]].remove(twin)
    return sorted(events)


def by_domain(events: Iterable[Event], limit: int) -> dict[bytes, list[Event]]:
    """Each domain's last events. They must be in order."""
    feeds: dict[bytes, list[Event]] = {}
    for event in events:
        feeds.setdefault(event[1], []).append(event)
    return {domain: feed[-limit:] for domain, feed in feeds.items()}


def appended(events: Sequence[Event], limit: int, recorded: bytes) -> bytes:
    """An event replaces one of the same time, domain and item, so a call can be repeated."""
    earlier = split(recorded, len(events[0]) - len(COLUMNS))
    merged = {event[:3]: event for event in [*earlier, *events]}
    return join(sorted(chain(*by_domain(sorted(merged.values()), limit).values())))


def from_timelines(timelines: pa.RecordBatch, features: Sequence[str]) -> Iterator[Stored]:
    """Takes one timeline for each user."""
    values = {name: timelines[name].flatten() for name in ("user_id", *COLUMNS, *features)}
    texts = {name: column.cast(pa.string()) for name, column in values.items()}
    texts["timestamp"] = pc.utf8_lpad(texts["timestamp"], _TIME_DIGITS, "0")
    user_id, *columns = (column.cast(pa.large_binary()) for column in texts.values())
    joint = pa.scalar(_JOINT, pa.large_binary())
    ends = np.cumsum(timelines["user_id"].value_lengths().to_numpy(), dtype=np.int64)
    events = pc.binary_join_element_wise(*columns, joint)
    histories = pc.binary_join(pa.LargeListArray.from_arrays(np.append(0, ends), events), joint)
    parts = (user_id.take(ends - 1), values["timestamp"].take(ends - 1), histories)
    return map(Stored, *(part.to_numpy(zero_copy_only=False).tolist() for part in parts))


def to_events(histories: pa.Array, features: Sequence[str]) -> tuple[pa.Table, pa.Array]:
    """The events of histories that are not empty, and which history each came from."""
    names = [*COLUMNS, *features]
    lists = pc.split_pattern(histories, _JOINT)
    values = lists.flatten()
    firsts = np.arange(0, len(values), len(names))
    columns = {name: values.take(firsts + i).cast(pa.string()) for i, name in enumerate(names)}
    columns["timestamp"] = columns["timestamp"].cast(pa.int64())
    columns["label"] = columns["label"].cast(pa.int8())
    return pa.table(columns), pc.list_parent_indices(lists).take(firsts)
