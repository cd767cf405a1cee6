"""The store: where the service reads rows and histories. One interface over two back ends.

The root is always the whole record, and its tables say which rows a version has. So a store that
has lost a row is an error, and never passes for an unknown id.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence

from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.recorded import RecordedEvents
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.segment import Array
from a2dcdr.embedding_store.table import Table

_RECENT = 50_000  # more users than a process records for while it changes stores


class Store(ABC):
    """Safe across threads. A store that cannot answer raises `StoreError`."""

    def __init__(self, recorded: RecordedEvents) -> None:
        self.recorded = recorded
        self.recent: deque[bytes] = deque(maxlen=_RECENT)  # whom this process last recorded for

    @abstractmethod
    def rows(self, table: Table, keys: Array, positions: Array) -> Array:
        """The rows of keys that a version's table has, at those positions."""

    @abstractmethod
    def warm(self, table: Table) -> None:
        """Prepares for `rows`, so that the first calls are as quick as later ones."""

    @abstractmethod
    def history(self, user_id: bytes) -> tuple[bytes, bytes]:
        """What the logs gave, and what was recorded."""

    def record(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None:
        """Changes a user's recorded events atomically, and keeps them for that long."""
        self.recorded.change(user_id, change, seconds)
        self.recent.append(user_id)

    @abstractmethod
    def check(self, stamp: int) -> None:
        """Raises unless the version of that stamp can be served."""

    @abstractmethod
    def hold(self, versions: Sequence[VersionFiles], repair: bool = False) -> None:
        """Makes the versions readable, durably. `repair` trusts nothing that is there already."""

    @abstractmethod
    def follow(self, manifest: Manifest, repair: bool = False) -> None:
        """Shows the histories that the root shows, and lets go of the versions not available."""

    def withdraw(self, files: VersionFiles) -> None:  # noqa: B027
        """Undoes `hold` for a version that will never be published."""

    @abstractmethod
    def forget(self, users: Sequence[bytes]) -> None: ...

    @abstractmethod
    def erase(self, forgotten: Forgotten) -> None:
        """Looks through all users for those whom a `forget` did not reach here."""

    def is_empty(self) -> bool:
        """Whether it has none of the root's keys."""
        return False

    def identity(self) -> object:
        """Equal for two URLs that lead to the same running servers and database."""
        return None

    def nodes(self) -> list[str]:
        """The addresses of some of a cluster's servers."""
        return []

    @abstractmethod
    def close(self) -> None: ...
