"""Events to timelines.

A timeline is a stretch of one user's events in time order. Some are `scored`: the model predicts
those. The others are there because a scored event has them in its history. A table of timelines
has one row for each, and a list in every column.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.ragged import Array, begins_run, codes, expand, run_start, to_offsets
from a2dcdr.data_tools.schema import unknown_domain

MAX_SCORED = 256


@dataclass(frozen=True)
class Reach:
    """Which events of one domain each event may see: `members[start[i]:end[i]]` for event `i`."""

    members: Array
    start: Array
    end: Array


def reach(owner: Array, timestamp: Array, in_domain: Array, limit: int) -> Reach:
    """The one definition of a history: its owner's last `limit` strictly earlier events.

    The events must be sorted by owner, then by time.
    """
    before = to_offsets(in_domain)
    end = before[run_start(begins_run(owner, timestamp))]
    start = np.maximum(before[run_start(begins_run(owner))], end - limit)
    return Reach(np.flatnonzero(in_domain), start, end)


def domain_numbers(domain: pa.Array, names: Sequence[str]) -> Array:
    numbers = pc.index_in(domain, value_set=pa.array(names))
    if numbers.null_count:
        raise unknown_domain(domain.filter(numbers.is_null())[0].as_py(), names)
    return numbers.to_numpy().astype(np.int32)


def in_order(pieces: Sequence[pa.Table], features: Sequence[str]) -> pa.Table:
    """Sorts events by user and time.

    Events at the same time are ordered by their contents, so the order of a log's rows has no
    effect on any score. An event without a label is a positive.
    """
    events = pa.concat_tables(pieces)
    label = events["label"].fill_null(1).cast(pa.int64())
    events = events.set_column(events.schema.get_field_index("label"), "label", label)
    keys = ["user_hash", "user_id", "timestamp", "domain", "item_id", "label", *features]
    return events.sort_by([(key, "ascending") for key in keys]).drop(["user_hash"])


def cut(
    events: pa.Table,
    domains: Sequence[str],
    history_limit: int,
    since: int | None = None,
    until: int | None = None,
    scorable: Array | bool = True,
) -> pa.RecordBatch:
    """Cuts ordered events into timelines that score each event in [since, until) exactly once.

    Events that are not `scorable` serve as history only.
    """
    user, domain = codes(events["user_id"]), domain_numbers(events["domain"], domains)
    timestamp = events["timestamp"].to_numpy()
    chosen = scorable & (timestamp >= (since or 0))
    chosen &= timestamp < (np.inf if until is None else until)
    scored = np.flatnonzero(chosen)
    place = np.arange(len(scored)) - run_start(begins_run(user[scored]))
    opens = place % MAX_SCORED == 0
    first, stop = scored[opens], scored[np.roll(opens, -1)] + 1

    # Each event of each timeline, coded as timeline * len(events) + event.
    members = [np.repeat(np.arange(len(first)), stop - first) * len(events) + expand(first, stop)]
    for number in range(len(domains)):
        seen = reach(user, timestamp, domain == number, history_limit)
        start, end = seen.start[first], seen.end[first]
        # Events tied with the first scored one are hidden from it, but not from later ones.
        tied_end = np.searchsorted(seen.members, first)
        for low, high in [(start, end), (np.maximum(end, tied_end - history_limit), tied_end)]:
            timeline = np.repeat(np.arange(len(first)), high - low)
            members.append(timeline * len(events) + seen.members[expand(low, high)])
    timeline, event = np.divmod(np.sort(np.concatenate(members)), max(len(events), 1))
    is_scored = chosen[event] & (event >= first[timeline])
    return _nest(events.take(event), is_scored, np.bincount(timeline))


def latest(
    events: pa.Table, domains: Sequence[str], history_limit: int, held_out_since: int = 0
) -> pa.RecordBatch:
    """One unscored timeline for each user: the history of a request after all the events.

    It also has the history of the first held-out event, which the next run will train on.
    """
    user, domain = codes(events["user_id"]), domain_numbers(events["domain"], domains)
    kept, trained = np.zeros(len(events), bool), events["timestamp"].to_numpy() < held_out_since
    for number in range(len(domains)):
        for eligible in (domain == number, (domain == number) & trained):
            newest_first = np.flatnonzero(eligible)[::-1]
            later = np.arange(len(newest_first)) - run_start(begins_run(user[newest_first]))
            kept[newest_first] |= later < history_limit
    return _nest(events.filter(kept), np.zeros(kept.sum()), np.bincount(user[kept]))


def _nest(events: pa.Table, scored: Array, lengths: Array) -> pa.RecordBatch:
    offsets = pa.array(to_offsets(lengths), pa.int32())
    flat = events.append_column("scored", pa.array(scored.astype(np.int64)))
    return pa.RecordBatch.from_arrays(
        [pa.ListArray.from_arrays(offsets, column.combine_chunks()) for column in flat.columns],
        flat.column_names,
    )


def flatten(timelines: pa.RecordBatch) -> tuple[pa.Table, Array]:
    """The timelines' events end to end, and the offsets at which each timeline begins."""
    events = pa.table([column.flatten() for column in timelines.columns], timelines.schema.names)
    return events, to_offsets(timelines.column(0).value_lengths().to_numpy())


def is_weighted(events: pa.Table) -> bool:
    """A feature may be called `weight` too, but features are text."""
    return "weight" in events.column_names and pa.types.is_floating(events["weight"].type)
