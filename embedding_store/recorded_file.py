"""Recorded events in SQLite. A file of their own, so that recording never waits for a publish."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from a2dcdr.embedding_store.database import Database
from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.recorded import PAGE, Combine, Recorded, RecordedEvents

RECORDED = "recorded.sqlite"

_TABLES = """
CREATE TABLE IF NOT EXISTS histories (user_id BLOB PRIMARY KEY, expires REAL, events BLOB);
CREATE INDEX IF NOT EXISTS by_age ON histories (expires)"""
_LIVE = "SELECT user_id, events, expires - ?1 FROM histories WHERE +expires > ?1 AND user_id"
_WRITE = "INSERT OR REPLACE INTO histories VALUES (?, ?, ?)"


class RecordedFile(RecordedEvents):
    """A root that has only ever used Valkey has no such file, and deleting does not make one."""

    def __init__(self, path: Path) -> None:
        self.path, self._database = path, Database(path, _TABLES, patience=5)

    def create(self) -> None:
        with self._database.transaction():
            pass

    def read(self, user_id: bytes) -> bytes:
        found = self._database.query(f"{_LIVE} = ?2", [time.time(), user_id])
        return found[0][1] if found else b""

    def change(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None:
        with self._database.transaction() as database:
            now = time.time()
            found = database.execute(f"{_LIVE} = ?2", [now, user_id]).fetchone()
            database.execute(_WRITE, [user_id, now + seconds, change(found[1] if found else b"")])

    def pages(self) -> Iterator[list[Recorded]]:
        sql, last = f"{_LIVE} > ?2 ORDER BY user_id LIMIT {PAGE}", b""
        while self.path.exists() and (rows := self._database.query(sql, [time.time(), last])):
            yield list(map(Recorded._make, rows))
            last = rows[-1][0]

    def of(self, users: Sequence[bytes]) -> list[Recorded]:
        found = (self._database.query(f"{_LIVE} = ?2", [time.time(), user]) for user in users)
        return [Recorded(*rows[0]) for rows in found if rows]

    def merge(self, page: Sequence[Recorded], combine: Combine) -> None:
        with self._database.transaction() as database:
            now = time.time()
            for user_id, events, seconds in page:
                found = database.execute(f"{_LIVE} = ?2", [now, user_id]).fetchone()
                _, here, left = found or (user_id, b"", 0)
                if here != events:
                    both = combine(here, events) if here else events
                    database.execute(_WRITE, [user_id, now + max(seconds, left), both])

    def expire(self) -> None:
        if self.path.exists():
            with self._database.transaction() as database:
                database.execute("DELETE FROM histories WHERE expires <= ?", [time.time()])

    def forget(self, users: Sequence[bytes]) -> None:
        if users and self.path.exists():
            with self._database.transaction() as database:
                database.executemany("DELETE FROM histories WHERE user_id = ?", zip(users))

    def erase(self, forgotten: Forgotten) -> None:
        self.expire()  # `pages` does not show those.
        for page in self.pages() if forgotten.users else ():
            self.forget([user for user, events, _ in page if forgotten.reaches(user, events)])

    def close(self) -> None:
        self._database.close()
