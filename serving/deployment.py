"""Follows a root: each version that comes to serve is loaded and warmed, and then swapped in."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from a2dcdr.embedding_store.address import chosen, open_store
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import UserError
from a2dcdr.model.upgrade import upgraded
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
        problem, healthy = "", True
        try:
            self._follow()
        except Exception as error:  # Whatever is wrong with it, later versions must be followed.
            problem = f"Still serving version {next(iter(self.engines))}. {error}"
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
        self.engines, self.entry = {number: engine} | dict(kept[:1]), manifest.entry(number)
        self._followed = state
        if old and old is not engine:
            old.catalogue.release()
            logger.info("Now serving version %d.", number)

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
