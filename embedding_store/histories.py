"""Users' latest events, as they were logged.

They live outside the versions, so that they can be fresher than the model.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from a2dcdr.errors import StoreError

FORMAT = 1

# `repeat` numbers the events that agree in all the rest of the key, so that a log's duplicates are
# kept, as training keeps them, while adding the same log again changes nothing.
_CREATE = """CREATE TABLE IF NOT EXISTS events (
    user_id TEXT, domain TEXT, timestamp INTEGER, item_id TEXT, repeat INTEGER,
    label INTEGER, features TEXT,
    PRIMARY KEY (user_id, domain, timestamp, item_id, repeat)) WITHOUT ROWID"""
_TRIM = """DELETE FROM events WHERE user_id = ?1 AND domain = ?2
    AND (timestamp, item_id, repeat) <= (
        SELECT timestamp, item_id, repeat FROM events WHERE user_id = ?1 AND domain = ?2
        ORDER BY timestamp DESC, item_id DESC, repeat DESC LIMIT 1 OFFSET ?3)"""


class Histories:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._readers = threading.local()

    def add(self, tables: Iterable[pa.Table], features: Sequence[str], limit: int) -> None:
        """Adds all the events or none, and keeps each user's last `limit` in each domain.

        All of a user's events must be in one table.
        """
        with self._reporting(), closing(self._connect("rwc")) as database:
            database.execute("PRAGMA journal_mode = WAL")  # Readers do not wait for this writer.
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.execute(_CREATE)
            with database:
                for events in tables:
                    rows = _rows(events, features)
                    database.executemany(
                        "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows
                    )
                    database.executemany(_TRIM, sorted({(*row[:2], limit) for row in rows}))
            # A file in WAL mode cannot be read on a read-only disk. While a server has it open, the
            # mode cannot change, and need not.
            with suppress(sqlite3.OperationalError):
                database.execute("PRAGMA busy_timeout = 0")
                database.execute("PRAGMA journal_mode = DELETE")

    def read(self, user_id: bytes, features: Sequence[str]) -> list[tuple[Any, ...]]:
        """The user's events as (timestamp, domain, item_id, label, *features), with UTF-8 text."""
        with self._reporting():
            if not hasattr(self._readers, "database"):
                self._readers.database = self._connect("ro")
                self._readers.database.text_factory = bytes
            rows = self._readers.database.execute(
                """SELECT timestamp, domain, item_id, label, features FROM events
                WHERE user_id = CAST(? AS TEXT)""",
                [user_id],
            ).fetchall()
        values = json.loads(b"[%b]" % b",".join(row[4] for row in rows))
        return [
            (*row[:4], *[known[name].encode() for name in features])
            for row, known in zip(rows, values, strict=True)
        ]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self._path} cannot be used: {error}.") from None

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.resolve().as_uri()}?mode={mode}"
        database = sqlite3.connect(uri, uri=True, timeout=60)
        [found] = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise StoreError(f"{self._path} has format {found}, which needs a newer a2dcdr.")
        return database


def _rows(events: pa.Table, features: Sequence[str]) -> list[tuple[Any, ...]]:
    names = ["user_id", "domain", "timestamp", "item_id", "label", *features]
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    rows: list[tuple[Any, ...]] = []
    for event in sorted(zip(*(events[name].to_numpy().tolist() for name in names), strict=True)):
        repeat = rows[-1][4] + 1 if rows and rows[-1][:4] == event[:4] else 0
        values = encode(dict(zip(features, event[5:], strict=True)))
        rows.append((*event[:4], repeat, event[4], values))
    return rows
