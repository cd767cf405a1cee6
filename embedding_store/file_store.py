"""The store that needs no server: the root's own memory-mapped tables, and SQLite."""

import time
from collections.abc import Callable, Sequence

from a2dcdr.embedding_store.database import Database
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.embedding_store.segment import Array
from a2dcdr.embedding_store.store import Store
from a2dcdr.embedding_store.table import Table
from a2dcdr.object_store import is_uri

_TABLES = """
CREATE TABLE IF NOT EXISTS histories (user_id BLOB PRIMARY KEY, expires REAL, events BLOB);
CREATE INDEX IF NOT EXISTS by_age ON histories (expires)"""
_READ = "SELECT events FROM histories WHERE user_id = ? AND expires > ?"


class FileStore(Store):
    def __init__(self, root: Root) -> None:
        self._logged = root.histories
        # A file of their own, so that recording never waits for a publish.
        self._recorded = Database(root.path / "recorded.sqlite", _TABLES, patience=5)
        if is_uri(root.location) and not self._recorded.path.exists():  # Each machine has its own.
            self.hold([])

    def rows(self, table: Table, keys: Array, positions: Array) -> Array:
        return table.take("values", positions)

    def warm(self, table: Table) -> None:
        table.warm("values")

    def history(self, user_id: bytes) -> tuple[bytes, bytes]:
        found = self._recorded.query(_READ, [user_id, time.time()])
        return self._logged.read(user_id), found[0][0] if found else b""

    def record(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None:
        with self._recorded.transaction() as database:
            now = time.time()
            [events] = database.execute(_READ, [user_id, now]).fetchone() or [b""]
            database.execute(
                "INSERT OR REPLACE INTO histories VALUES (?, ?, ?)",
                [user_id, now + seconds, change(events)],
            )

    def check(self, stamp: int) -> None:
        self.history(b"")

    def hold(self, versions: Sequence[VersionFiles], repair: bool = False) -> None:
        with self._recorded.transaction():  # It must exist before a reader on a read-only disk.
            pass

    def follow(self, manifest: Manifest, repair: bool = False) -> None:
        with self._recorded.transaction() as database:
            database.execute("DELETE FROM histories WHERE expires <= ?", [time.time()])

    def forget(self, users: Sequence[bytes]) -> None:
        with self._recorded.transaction() as database:
            database.executemany("DELETE FROM histories WHERE user_id = ?", zip(users))

    def close(self) -> None:
        self._recorded.close()
        self._logged.close()
