"""Users' histories as the logs gave them. Training continues from these, whatever the store.

A version writes the whole history of each user that it has events of. Only the serving version and
its ancestors are *shown*, so a rollback restores the histories too.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from a2dcdr.embedding_store.database import Database
from a2dcdr.embedding_store.histories import Stored

_TABLES = """
CREATE TABLE IF NOT EXISTS histories (
    user_id BLOB, version INTEGER, last_event INTEGER, events BLOB, UNIQUE (user_id, version));
CREATE INDEX IF NOT EXISTS by_version ON histories (version, user_id);
CREATE INDEX IF NOT EXISTS by_age ON histories (last_event);
CREATE TABLE IF NOT EXISTS versions (version INTEGER PRIMARY KEY, shown INTEGER, merged INTEGER)"""
_SHOWN = "(SELECT shown FROM versions WHERE versions.version = {0}.version)"
_READ = f"""SELECT events FROM histories WHERE user_id = ? AND {_SHOWN.format("histories")}
    ORDER BY version DESC LIMIT 1"""
_READ_ALL = "SELECT version, events FROM histories WHERE user_id = ? ORDER BY version DESC"
# An expired history is an empty one with no last event.
_EXPIRE = f"""INSERT OR IGNORE INTO histories
    SELECT user_id, ?1, NULL, x'' FROM histories AS old INDEXED BY by_age
    WHERE last_event < ?2 AND {_SHOWN.format("old")} AND NOT EXISTS (
        SELECT 1 FROM histories AS new WHERE new.user_id = old.user_id
        AND new.version > old.version AND {_SHOWN.format("new")})"""
_PAGE = 2000


class LoggedHistories:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _TABLES)

    def read(self, user_id: bytes) -> bytes:
        found = self._database.query(_READ, [user_id])
        return found[0][0] if found else b""

    def read_in(self, lineage: Collection[int], user_id: bytes) -> bytes:
        """The history that `read` would give if those versions were shown."""
        found = self._database.query(_READ_ALL, [user_id])
        return next((events for version, events in found if version in lineage), b"")

    def users_of(self, version: int) -> Iterator[list[bytes]]:
        """The users whose histories a version wrote, a page at a time."""
        page = "SELECT user_id FROM histories WHERE version = ? AND user_id > ? ORDER BY 1 LIMIT ?"
        users = [b""]
        while users := [row[0] for row in self._database.query(page, [version, users[-1], _PAGE])]:
            yield users

    def add(self, version: int, histories: Iterable[Stored], expired_before: int) -> None:
        """Writes all or none, unshown. Other users who were last active before that time expire."""
        with self._database.transaction() as database:
            database.execute("DELETE FROM histories WHERE version = ?", [version])
            database.execute("INSERT OR REPLACE INTO versions VALUES (?, 0, 0)", [version])
            database.executemany(f"INSERT INTO histories VALUES (?, {version:d}, ?, ?)", histories)
            database.execute(_EXPIRE, [version, expired_before])

    def show(self, versions: Collection[int]) -> None:
        with self._database.transaction() as database:
            database.execute(
                "UPDATE versions SET shown = version IN (SELECT value FROM json_each(?))",
                [json.dumps(list(versions))],
            )

    def collect(self, needed: Collection[int], certain: Collection[int]) -> None:
        """Deletes other versions than the `needed`, and what those `certain` to be shown hide."""
        with self._database.transaction() as database:
            versions = database.execute("SELECT version, merged FROM versions").fetchall()
            for version, merged in versions:
                if version not in needed:
                    database.execute("DELETE FROM histories WHERE version = ?", [version])
                    database.execute("DELETE FROM versions WHERE version = ?", [version])
                elif version in certain and not merged:
                    database.execute(
                        """DELETE FROM histories INDEXED BY sqlite_autoindex_histories_1
                        WHERE user_id IN (SELECT user_id FROM histories WHERE version = ?1)
                        AND (version < ?1 OR version = ?1 AND last_event IS NULL)""",
                        [version],
                    )
                    database.execute("UPDATE versions SET merged = 1 WHERE version = ?", [version])

    def forget(self, users: Iterable[bytes]) -> int:
        """Returns how many of them had a history."""
        with self._database.transaction() as database:
            erase = "DELETE FROM histories WHERE user_id = ?"
            return sum(database.execute(erase, [user]).rowcount > 0 for user in users)

    def close(self) -> None:
        self._database.close()
