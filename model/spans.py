"""A span: one run's events as the root keeps them, with the fingerprints of the new ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import is_weighted
from a2dcdr.embedding_store.root import SpanFiles
from a2dcdr.embedding_store.segment import NO_KEYS
from a2dcdr.errors import StoreError
from a2dcdr.model.features import fingerprint

_BATCH_ROWS = 250_000
_BATCH_USERS = 20_000


def fingerprints(events: pa.Table) -> Array:
    """An event is its user, item, domain and time. Other values may be corrected later."""
    parts = (events[name].cast(pa.string()) for name in ("timestamp", "domain", "user_id"))
    joined = pc.binary_join_element_wise(*parts, events["item_id"], "\x1f")
    return fingerprint(joined.cast(pa.binary()).to_numpy()).numpy() if len(events) else NO_KEYS


class SpanWriter:
    """An event is `carried` if an earlier run took it in and held it out."""

    def __init__(self, files: SpanFiles, schema: EventSchema) -> None:
        self.new = 0
        self._files, self._marks = files, [NO_KEYS]
        types = dict.fromkeys(["user_id", *schema.fields], pa.string())
        types |= {"timestamp": pa.int64(), "label": pa.int8(), "@weight": pa.float32()}
        types |= {"@carried": pa.bool_()}
        files.folder.mkdir(parents=True, exist_ok=True)
        self._writer = pq.ParquetWriter(files.events, pa.schema(types))

    def add(self, events: pa.Table, carried: bool = False, marks: Array | None = None) -> None:
        if not len(events):
            return
        if not carried:
            self.new += len(events)
            self._marks.append(fingerprints(events) if marks is None else marks)
        if "@weight" not in events.column_names:
            ones = pa.array(np.ones(len(events), np.float32))
            events = events.append_column(
                "@weight", events["weight"] if is_weighted(events) else ones
            )
        columns = [events[name] for name in self._writer.schema.names[:-1]]
        table = pa.table([*columns, np.full(len(events), carried)], self._writer.schema.names)
        self._writer.write_table(table.cast(self._writer.schema))

    def marks(self) -> Array:
        """The sorted fingerprints of the new events so far."""
        self._marks = [np.unique(np.concatenate(self._marks))]
        return self._marks[0]

    def __enter__(self) -> "SpanWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()
        np.save(self._files.fingerprints, self.marks())


def read_span(files: SpanFiles, where: str = "true") -> Iterator[pa.Table]:
    """Event tables, as a log's are. `user_hash` is DuckDB's own, so it is not stored."""
    with _opened(files) as events:
        hashed = events.filter(where).project("*, hash(user_id) AS user_hash")
        for batch in hashed.to_arrow_reader(_BATCH_ROWS):
            yield pa.Table.from_batches([batch])


def read_users(files: SpanFiles) -> Iterator[pa.Array]:
    """Each user's id once. They are in order, which is the quickest way to look them up."""
    with _opened(files) as events:
        users = events.project("user_id").distinct().order("user_id")
        yield from (batch["user_id"] for batch in users.to_arrow_reader(_BATCH_USERS))


def with_user_hash(table: pa.Table) -> pa.Table:
    with _database() as database:
        # DuckDB reads Arrow tables only from a newer pyarrow than TFX 1.16 allows.
        database.register("users", {"user_id": table["user_id"].to_numpy()})
        hashes = database.sql("SELECT hash(user_id::VARCHAR) AS hash FROM users").fetchnumpy()
    return table.append_column("user_hash", pa.array(hashes["hash"]))


@contextmanager
def _opened(files: SpanFiles) -> Iterator[duckdb.DuckDBPyRelation]:
    try:
        with _database() as database, files.events.open("rb") as file:
            # DuckDB would take the file's own path for a pattern.
            yield database.read_parquet(f"/dev/fd/{file.fileno()}")
    except (duckdb.Error, OSError):
        raise StoreError(f"{files.events} is missing or damaged.") from None


def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect().execute("SET enable_progress_bar = false")


def read_marks(files: SpanFiles) -> Array:
    try:
        return np.load(files.fingerprints, "r")
    except (OSError, ValueError, EOFError):
        raise StoreError(f"{files.fingerprints} is missing or damaged.") from None
