"""The stored histories that a run's events continue. They travel with its plan to any worker."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.data_tools.timelines import is_weighted
from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.root import Root, SpanFiles
from a2dcdr.model.spans import fingerprints, read_users

_SCHEMA = pa.schema({"user_id": pa.string(), "history": pa.large_binary()})


def save_histories(root: Root, span: SpanFiles, features: int, path: Path) -> int:
    """Writes the histories of a span's users, and returns how many events they hold."""
    events = 0
    with pq.ParquetWriter(path, _SCHEMA) as writer:
        for users in read_users(span) if root.manifest().serving else ():
            stored = list(map(root.histories.read, users.cast(pa.binary()).to_pylist()))
            events += sum(histories.length(history, features) for history in stored)
            if any(stored):
                table = pa.table([users, stored], schema=_SCHEMA)
                writer.write_table(table.filter(list(map(bool, stored))))
    root.histories.close()
    return events


def earlier_events(stored: pa.Table, own: pa.Table, features: list[str]) -> pa.Table:
    """The events of stored histories that are not among `own`. Columns not stored are blank."""
    events, owner = histories.to_events(stored["history"].combine_chunks(), features)
    for name in ("user_id", "user_hash"):
        events = events.append_column(name, stored[name].take(owner))
    for name in set(own.column_names) - set(events.column_names):
        filler = 1.0 if name == "weight" and is_weighted(own) else ""
        events = events.append_column(name, pa.repeat(filler, len(events)))
    events = events.select(own.column_names).cast(own.schema)
    # Few events overlap in time, and only those can be in both.
    late = pc.greater_equal(events["timestamp"], pc.min(own["timestamp"])).to_numpy()
    early = pc.less_equal(own["timestamp"], pc.max(events["timestamp"]))
    late[late] = np.isin(fingerprints(events.filter(late)), fingerprints(own.filter(early)))
    return events.filter(~late)


def marked(events: pa.Table, own: bool) -> pa.Table:
    """`@own` tells the events that may be scored from those that are there as history."""
    return events.append_column("@own", pa.array(np.full(len(events), own)))
