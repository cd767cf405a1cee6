"""Every change to a root and its store: publishing, switching, collecting and forgetting.

Each is decided by one atomic write of the manifest. Nothing written before it is visible, and
`settle` does what comes after it. So a writer may be killed anywhere, and the next one finishes.
"""

import logging
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from a2dcdr.embedding_store import former
from a2dcdr.embedding_store.address import chosen, open_store
from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.histories import Stored
from a2dcdr.embedding_store.manifest import FORMAT, Entry, FormerStore, Manifest, Span
from a2dcdr.embedding_store.moving import carry
from a2dcdr.embedding_store.recorded_file import RecordedFile
from a2dcdr.embedding_store.root import TABLES, Root, VersionFiles
from a2dcdr.embedding_store.segment import NO_KEYS
from a2dcdr.errors import Overtaken, StoreError, UserError

logger = logging.getLogger(__name__)


def new_stamp() -> int:
    return 1 + secrets.randbelow(2**32 - 1)


class Publisher:
    """Use it while holding the root's lock. `url` names a store other than the root's own."""

    def __init__(self, root: Root, url: str | None = None) -> None:
        self.root, self.manifest = root, root.manifest()
        assert self.manifest.format == FORMAT
        self._address = chosen(self.manifest, url)
        if self._address and not self.manifest.namespace:
            # Recorded before any key is written, so that none is ever left without an owner.
            self.manifest.namespace, self.manifest.owner = secrets.token_urlsafe(6), root.identity
            root.commit(self.manifest)
        self._store = open_store(root, self.manifest, url)
        self._files = RecordedFile(root.recorded_file)  # The root may have served from them before.

    def publish(
        self,
        model: VersionFiles,
        entry: Entry,
        histories: Iterable[Stored],
        expired_before: int,
        switch: bool = True,
    ) -> int:
        """Copies a model in as the next version. Without `switch`, its events are left waiting."""
        root, manifest = self.root, self.manifest
        used = [*root.numbered("tables"), *(each.version for each in manifest.versions)]
        files = root.place(max(used, default=0) + 1)
        for name in ("segments", "folder", "dense"):
            root.bring_in(getattr(model, name), getattr(files, name))
        self._hold(files)
        root.histories.add(files.number, histories, expired_before)

        entry.version, entry.parent, entry.tables = files.number, manifest.serving, sizes(files)
        manifest.versions.append(entry)
        # Of the roots that share keys, only the one that publishes can go on using them.
        manifest.owner = self._address and (manifest.owner or root.identity)
        if switch:
            manifest.switch(entry.version)
        else:
            manifest.leave_unlearned(entry, "waiting")
        self.commit()
        return entry.version

    def switch(self, number: int) -> None:
        for name in TABLES:  # A damaged version must not replace a whole one.
            self.root.version(number).table(name)
        if number != self.manifest.serving:
            self.manifest.switch(number)
        self.commit()

    def commit(self) -> None:
        self.manifest.retire()
        self.manifest.store, self.manifest.nodes = self._address, self._store.nodes()
        self.manifest.namespace = self._address and self.manifest.namespace
        self.root.commit(self.manifest)
        try:
            self.settle()
        except StoreError as error:
            raise StoreError(
                f"Version {self.manifest.serving} is serving, but users' histories may be behind "
                f"until the next run or sync. {error}"
            ) from None

    def prepare(self, repair: bool = False) -> None:
        """Finishes what a killed writer left, and loads a store that is new to the root."""
        moving = self.manifest.store != self._address
        fresh = moving and self._store.is_empty()
        self._take_seat(even_as_a_copy=repair or fresh)
        self._store.hold([self.root.place(n) for n in self.manifest.available], repair)
        if not self.manifest.versions:
            return
        if repair or moving:  # The store may have been down, or not in use, during a `forget`.
            self._store.erase(Forgotten.of(self.root))
        if moving:
            self._move(repair, fresh)
        else:
            self.settle(repair)
        if repair or moving:
            self._catch_up()

    def settle(self, repair: bool = False) -> None:
        """Brings the histories, the store and the folders into line with the manifest."""
        root, manifest = self.root, self.manifest
        root.histories.show(manifest.lineage(manifest.serving))
        self._store.follow(manifest, repair)
        if self._address:
            self._files.expire()
        lineages = [manifest.lineage(number) for number in manifest.available] or [set()]
        root.histories.collect(set.union(*lineages), set.intersection(*lineages))
        for kind in ("dense", "versions"):
            for number in set(root.numbered(kind)) - set(manifest.available):
                root.discard(root.path / kind / str(number))
        for name in TABLES:
            try:
                tables = [root.place(number).table(name) for number in manifest.available]
            except StoreError:  # There is no telling which segments a damaged table rests on.
                continue
            used = {s.link.version for table in tables for s in table.segments if s.link}
            for number in set(root.numbered("tables")) - used:
                root.discard(root.place(number).segments / name)
        # The newest folder stays, though empty, so that its number is never used again.
        for number in root.numbered("tables")[:-1]:
            if not any(root.place(number).segments.iterdir()):
                root.place(number).segments.rmdir()
        _collect_spans(root, manifest)

    def forget(self, users: Sequence[bytes], shared: bool = False) -> tuple[int, list[str]]:
        """Gives how many had a logged history, and the former stores that are out of reach."""
        known = self.root.histories.forget(users)
        self._files.forget(users)
        self.root.share()  # If a store's turn never comes, the root can still tell `sync` to do it.
        self._store.forget(users)
        missed = (former.forget(self.root, f, users, shared) for f in self.manifest.former_stores)
        return known, list(filter(None, missed))

    def close(self) -> None:
        self._store.close()
        self._files.close()
        self.root.histories.close()

    def _take_seat(self, even_as_a_copy: bool) -> None:
        """A copy that wrote to its original's keys would change what the original serves."""
        before, now = self.manifest.seat, self.root.seat
        if not self._address or before == now:
            return
        if before and not (even_as_a_copy or before[0] == now[0] or before[1] == now[1] != 0):
            raise UserError(
                f"{self.root} has the same keys in {self._address} as {before[0]}. If it was moved "
                "or restored, run a2dcdr sync. If it is a copy, give it keys of its own: run "
                "a2dcdr sync --store files, then a2dcdr sync --store URL."
            )
        self.manifest.seat = now
        self.root.commit(self.manifest)

    def _move(self, repair: bool, fresh: bool) -> None:
        """Recorded events go ahead, so that servers find them when they follow the manifest."""
        root, manifest = self.root, self.manifest
        left = self._as_former(manifest.store, manifest.nodes) if manifest.store else None
        if self._address:
            joined = self._as_former(self._address, self._store.nodes())
            for earlier in manifest.former_stores[:]:
                if (earlier.url, earlier.namespace) == (joined.url, joined.namespace):
                    manifest.former_stores.remove(earlier)
                    joined.owner = earlier.owner
            if fresh:
                joined.owner = root.identity
            # If the move stops half way, `forget` must know of the histories that have arrived.
            manifest.former_stores.append(joined)
            root.commit(manifest)
            if left and former.is_same(root, left, self._store):
                left = None
        self.settle(repair)
        if left:
            former.fetch_events(root, left, self._store)
        elif not manifest.store:
            carry(root, self._files.pages(), self._store)
        manifest.owner = manifest.former_stores.pop().owner if self._address else None
        if left:
            left.has_events = True  # Servers record there until they have followed.
            manifest.former_stores.append(left)
        self.commit()

    def _as_former(self, url: str, nodes: list[str]) -> FormerStore:
        manifest = self.manifest
        assert manifest.namespace
        stamps = [self.root.place(number).stamp for number in manifest.available]
        return FormerStore(
            url=url, nodes=nodes, namespace=manifest.namespace, owner=manifest.owner, stamps=stamps
        )

    def _catch_up(self) -> None:
        root, manifest = self.root, self.manifest
        if self._address and (error := carry(root, self._files.pages(), self._store)):
            logger.warning("Recorded events stayed behind. %s", error)
        if stores := manifest.former_stores:
            manifest.former_stores = [f for f in stores if former.catch_up(root, f, self._store)]
            root.commit(manifest)

    def _hold(self, files: VersionFiles) -> None:
        """Whatever happens next, the store is left with no rows that the root does not know of."""
        self.root.share()
        try:
            self._store.hold([files])
            self.root.share()
        except Overtaken:  # The other writer may have cleared up before these rows came.
            self._store.withdraw(files)
            raise


@contextmanager
def publishing(root: Root, url: str | None = None) -> Iterator[Publisher]:
    with closing(Publisher(root, url)) as publisher:
        publisher.prepare()
        yield publisher


def settle_spans(root: Root, absorbed: Collection[int], waiting: Span | None = None) -> None:
    """Ends a run that trains nothing. No version changes, so it needs the lock but no store."""
    manifest = root.manifest()
    manifest.absorb(absorbed)
    if waiting:
        manifest.unlearned.append(waiting)
        manifest.last_span = waiting.span
    root.commit(manifest)
    _collect_spans(root, manifest)


def _collect_spans(root: Root, manifest: Manifest) -> None:
    """An ancestor's events go, but their fingerprints stay, so that none is learned twice."""
    whole = {manifest.entry(number).span for number in manifest.available}
    whole |= {span.span for span in manifest.unlearned}
    ancestors = set().union(*map(manifest.lineage, manifest.available))
    learned = {entry.span for entry in manifest.versions if entry.version in ancestors}
    for number in set(root.numbered("spans")) - whole:
        if number in learned:
            root.span(number).events.unlink(missing_ok=True)
        else:
            root.discard(root.span(number).folder)


def sizes(files: VersionFiles) -> dict[str, int]:
    """Each table's entries, the bytes of the rows, and the bytes of the version's own segments."""
    tables = {name: files.table(name) for name in TABLES}
    row = tables["rows"].take("values", NO_KEYS)
    return {name: table.size for name, table in tables.items()} | {
        "row_bytes": tables["rows"].size * row.itemsize * row.shape[1],
        "written_bytes": sum(path.stat().st_size for path in files.segments.glob("*/*")),
    }
