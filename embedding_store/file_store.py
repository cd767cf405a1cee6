"""The store that needs no server: the root's own memory-mapped tables, and SQLite."""

import logging
from collections.abc import Sequence

from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.recorded_file import RecordedFile
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.embedding_store.segment import Array
from a2dcdr.embedding_store.store import Store
from a2dcdr.embedding_store.table import Table
from a2dcdr.object_store import is_uri

logger = logging.getLogger(__name__)


class FileStore(Store):
    recorded: RecordedFile

    def __init__(self, root: Root) -> None:
        self._logged = root.histories
        super().__init__(RecordedFile(path := root.recorded_file))
        if is_uri(root.location):
            if path.parent == root.path:
                logger.warning(
                    "Recorded events are kept in the cache, at %s. Set XDG_STATE_HOME to a folder "
                    "that can be written.",
                    path,
                )
            if not path.exists():  # Each machine has its own.
                self.recorded.create()

    def rows(self, table: Table, keys: Array, positions: Array) -> Array:
        return table.take("values", positions)

    def warm(self, table: Table) -> None:
        table.warm("values")

    def history(self, user_id: bytes) -> tuple[bytes, bytes]:
        return self._logged.read(user_id), self.recorded.read(user_id)

    def check(self, stamp: int) -> None:
        self.history(b"")

    def hold(self, versions: Sequence[VersionFiles], repair: bool = False) -> None:
        self.recorded.create()  # It must exist before a reader on a read-only disk.

    def follow(self, manifest: Manifest, repair: bool = False) -> None:
        self.recorded.expire()

    def forget(self, users: Sequence[bytes]) -> None:
        self.recorded.forget(users)

    def erase(self, forgotten: Forgotten) -> None:
        self.recorded.erase(forgotten)

    def close(self) -> None:
        self.recorded.close()
        self._logged.close()
