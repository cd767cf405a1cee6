"""The Valkey stores that a root has left. Their recorded events follow it, and `forget` goes there.

A copy of a root has its original's keys, so a store that one has left may be serving the other.
Only forgotten users are ever deleted from one, and only if the keys are surely the root's own.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from a2dcdr.embedding_store.address import PASSWORD_VARIABLE
from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.manifest import FormerStore
from a2dcdr.embedding_store.moving import carry
from a2dcdr.embedding_store.recorded import Recorded
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import StoreError

if TYPE_CHECKING:
    from a2dcdr.embedding_store.valkey_store import ValkeyStore

logger = logging.getLogger(__name__)

FORMER_PASSWORD_VARIABLE = "A2DCDR_FORMER_STORE_PASSWORD"
_SECONDS = 2.0  # A store that is gone for good costs `sync` and `forget` this for each address.


def fetch_events(root: Root, former: FormerStore, target: Store) -> StoreError | None:
    """Says why, if any stayed behind."""

    def pages() -> Iterator[list[Recorded]]:
        with _opened(root, former) as store:
            yield from store.recorded.pages()

    return carry(root, pages(), target)


def is_same(root: Root, former: FormerStore, target: Store) -> bool:
    """Whether the target is the same store under another URL."""
    try:
        with _opened(root, former) as store:
            return store.identity() == target.identity()
    except StoreError:
        return False


def catch_up(root: Root, former: FormerStore, target: Store) -> bool:
    """Does what was missed while the store was down. Says whether it still has any of the keys."""
    try:
        with _opened(root, former) as store:
            if store.is_empty():
                if former.has_events:
                    logger.warning("%s has been emptied, so it had no recorded events.", former.url)
                return False
            if own := _is_own(root, former, store):
                store.erase(Forgotten.of(root))
    except StoreError as error:
        if former.has_events:
            _warn(former, error)
        return True
    if own or former.has_events:  # A server that was told to stay there may have recorded more.
        failure = fetch_events(root, former, target)
        former.has_events = failure is not None
        if failure:
            _warn(former, failure)
    return True


def forget(root: Root, former: FormerStore, users: Sequence[bytes], shared: bool) -> str | None:
    """Says why, if the store is out of reach. With `shared`, it does not ask whose the keys are."""
    place = f"the keys that begin with {former.namespace} in the former store {former.url}"
    try:
        if shared or former.owner == root.identity:
            with _opened(root, former) as store:
                if shared or _is_own(root, former, store):
                    store.forget(users)
                    return None
    except StoreError as error:
        return f"{place}, until a2dcdr sync finds it back. {error}"
    return f"{place}, which another root may be serving from; --shared erases them even so"


def _is_own(root: Root, former: FormerStore, store: "ValkeyStore") -> bool:
    """A disk's snapshot can pass for the root itself, but not once either of them has published."""
    return former.owner == root.identity and store.stamps() in (set(), set(former.stamps))


def _warn(former: FormerStore, error: StoreError) -> None:
    logger.warning(
        "Recorded events stayed behind in %s. Once it is back, a2dcdr sync fetches them. %s",
        former.url,
        error,
    )


@contextmanager
def _opened(root: Root, former: FormerStore) -> Iterator["ValkeyStore"]:
    """The usual password may be the new store's, so it goes only to a server that wants one."""
    # The client is slow to import.
    from a2dcdr.embedding_store.valkey_server import Server, WrongPassword
    from a2dcdr.embedding_store.valkey_store import ValkeyStore

    password = os.environ.get(FORMER_PASSWORD_VARIABLE) or os.environ.get(PASSWORD_VARIABLE)
    for each in dict.fromkeys([None, password or None]):
        with closing(Server(former.url, each, _SECONDS, former.nodes)) as server:
            try:
                server.connect()
            except WrongPassword:
                continue
            yield ValkeyStore(root, server, former.namespace, RowCache(0))
            return
    raise StoreError(f"Give its password in {FORMER_PASSWORD_VARIABLE}.")
