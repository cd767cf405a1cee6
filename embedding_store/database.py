"""A SQLite file that many threads and processes share."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from a2dcdr.errors import StoreError

FORMAT = 2


class Database:
    """Connections are lent to one call at a time, so idle threads hold no files open."""

    def __init__(self, path: Path, tables: str, patience: float = 60) -> None:
        self.path = path
        self._tables, self._patience = tables, patience
        self._readers: list[sqlite3.Connection] = []
        self._writers: list[sqlite3.Connection] = []

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._borrowed(self._readers, "ro") as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Creates the file if need be. Readers do not wait for the transaction."""
        with self._borrowed(self._writers, "rwc") as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        """Leaves no copy of deleted rows in the write-ahead log.

        A file in WAL mode cannot be read on a read-only disk. While a server has it open, the mode
        cannot change, and need not.
        """
        while self._readers:
            self._readers.pop().close()
        while self._writers:
            with closing(self._writers.pop()) as writer, suppress(sqlite3.OperationalError):
                writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                writer.execute("PRAGMA busy_timeout = 0")
                writer.execute("PRAGMA journal_mode = DELETE")

    @contextmanager
    def _borrowed(self, idle: list[sqlite3.Connection], mode: str) -> Iterator[sqlite3.Connection]:
        try:
            try:
                connection = idle.pop()
            except IndexError:
                connection = self._connect(mode)
            try:
                yield connection
            finally:
                idle.append(connection)
        except sqlite3.Error as error:
            raise StoreError(f"{self.path} cannot be used: {error}.") from None

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.resolve().as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            uri, self._patience, isolation_level=None, check_same_thread=False, uri=True
        )
        [found] = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise StoreError(f"{self.path} has format {found}, which needs a newer a2dcdr.")
        if mode == "rwc":
            self._use_log(connection)
            connection.execute("PRAGMA secure_delete = ON")
            if not found:
                connection.executescript(
                    f"BEGIN IMMEDIATE; {self._tables}; PRAGMA user_version = {FORMAT}; COMMIT"
                )
        return connection

    def _use_log(self, connection: sqlite3.Connection) -> None:
        """Of two connections that change the mode at once, SQLite fails one without waiting."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                connection.executescript("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)


def copy_database(source: Path, target: Path) -> None:
    """Takes the write-ahead log along. The target's readers see the change as one transaction."""
    in_use = target.exists()
    try:
        with (
            closing(sqlite3.connect(source, 60)) as old,
            closing(sqlite3.connect(target, 60)) as new,
        ):
            if in_use:
                new.execute("PRAGMA journal_mode = WAL")
            old.backup(new)
            new.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise StoreError(f"{source} cannot be copied to {target}: {error}.") from None
