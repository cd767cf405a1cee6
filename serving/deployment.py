"""Follows a root: each version that comes to serve is loaded and warmed, and then swapped in."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from a2dcdr.embedding_store.address import chosen, open_store
from a2dcdr.embedding_store.file_store import FileStore
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.moving import carry, latest
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import UserError
from a2dcdr.model.upgrade import upgraded
from a2dcdr.object_store import is_uri
from a2dcdr.serving.channel import Channel
from a2dcdr.serving.engine import Engine
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.remote_dense import RemoteDense

logger = logging.getLogger(__name__)


class Deployment:
    """`engines` has the serving version first, then the one that it replaced, while that is kept.

    A call takes one engine and uses only that, so it cannot mix versions.
    """

    def __init__(
        self, options: ServerOptions, scratch: Path, counted: Callable[[int, int], None]
    ) -> None:
        self.engines: dict[int, Engine] = {}
        self.cache = RowCache(options.cache_megabytes << 20)
        self._options, self._scratch, self._counted = options, scratch, counted
        self._root = upgraded(options.root)
        self._channel = Channel(options.tf_serving) if options.tf_serving else None
        self._stores: dict[object, Store] = {}
        self._problem, self._followed = "", (0, 0)
        self._root.serving()
        self._follow()

    @property
    def serving(self) -> Engine:
        return next(iter(self.engines.values()))

    def refresh(self) -> bool:
        """Says whether calls can be answered. If a new version fails to load, the old one stays."""
        problem, healthy, before = "", True, self.serving.store
        try:
            self._follow()
        except Exception as error:  # Whatever is wrong with it, later versions must be followed.
            problem = f"Still serving version {next(iter(self.engines))}. {error}"
        for store in self._stores.values():
            if store is not self.serving.store:
                self._hand_over(store, just_left=store is before)
        try:
            self.serving.check()
        except UserError as error:
            problem, healthy = str(error), False
        if problem != self._problem:
            logger.warning("%s", problem or "Serving normally again.")
        self._problem = problem
        return healthy

    def _follow(self) -> None:
        """The manifest is replaced whole, so its file tells whether there is anything to do."""
        self._root.poll()
        status = self._root.manifest_file.stat()
        if (state := (status.st_ino, status.st_mtime_ns)) == self._followed:
            return
        manifest = self._root.manifest()
        number, old = manifest.serving or self._root.serving(), self.engines and self.serving
        with _giving_way():
            engine = self._engine(number, self._store(manifest))
        for domain in list(old.catalogue.domains) if old else ():
            engine.catalogue.encoded(domain)
        kept = [(n, e) for n, e in self.engines.items() if n in manifest.available and n != number]
        engines = {number: engine}
        for earlier, loaded in kept[:1]:
            with suppress(UserError), _giving_way():  # It must not record in a store that was left.
                same = loaded.store is engine.store
                engines[earlier] = loaded if same else self._engine(earlier, engine.store)
        self.engines, self.entry = engines, manifest.entry(number)
        self._followed = state
        if old and old is not engine:
            old.catalogue.release()
            logger.info("Now serving version %d in worker %d.", number, os.getpid())

    def _hand_over(self, left: Store, just_left: bool) -> None:
        """Brings along what was recorded after the move, also by calls that were under way."""
        store = self.serving.store
        # At a URI each machine has a file of its own, which a move made elsewhere cannot reach.
        local = is_uri(self._root.location) and FileStore in (type(left), type(store))
        if not (left.recent or (just_left and local)):
            return
        try:
            pages = left.recorded.pages() if just_left and local else latest(left)
            if error := carry(self._root, pages, store):
                raise error
        except (UserError, OSError, ValueError) as error:
            logger.warning("Recorded events stayed behind, for a2dcdr sync to fetch. %s", error)

    def _engine(self, number: int, store: Store) -> Engine:
        files, loaded = self._root.version(number), self.engines.get(number)
        if loaded and loaded.store is store and loaded.version.stamp == files.stamp:
            return loaded
        dense = RemoteDense(self._channel, number) if self._channel else None
        return Engine(files, store, self._scratch, dense, self._counted)

    def _store(self, manifest: Manifest) -> Store:
        place = chosen(manifest, self._options.store), manifest.namespace
        key = place if place[0] else None
        if key not in self._stores:
            self._stores[key] = open_store(self._root, manifest, self._options.store, self.cache)
        return self._stores[key]


@contextmanager
def _giving_way() -> Iterator[None]:
    """By default, loading would hold up a call for 5 ms each time that it came back from NumPy."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
