"""The store on Valkey or Redis. docs/formats.md lays out its keys.

A row's name holds the stamp of the version that wrote it. So a row is never overwritten, versions
share the rows that did not change, and switching between them writes no row at all.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.segment import NO_KEYS, Array, Segment
from a2dcdr.embedding_store.store import Store
from a2dcdr.embedding_store.table import Table, mentioned
from a2dcdr.embedding_store.valkey_fence import Fence
from a2dcdr.embedding_store.valkey_names import LOGGED, RECORDED, ROW, Names
from a2dcdr.embedding_store.valkey_recorded import ValkeyRecorded
from a2dcdr.embedding_store.valkey_server import Command, Server
from a2dcdr.errors import StoreError

FORMAT = b"1"
GRACE_SECONDS = 60  # for a server that is still loading the versions after a collected one
_BATCH = 16_384


class ValkeyStore(Store):
    def __init__(self, root: Root, server: Server, namespace: str, cache: RowCache) -> None:
        self._root, self._server, self._cache = root, server, cache
        self._names = names = Names(namespace)
        self._index, self._user = names.index, names.user
        self._fence = Fence(root, server, names)
        super().__init__(ValkeyRecorded(server, names))

    def rows(self, table: Table, keys: Array, positions: Array) -> Array:
        like = table.take("values", NO_KEYS)

        def fetch(keys: Array, stamps: Array) -> Array:
            order, groups = self._grouped(keys, stamps)
            replies = self._server.send(*(("MGET", *names) for names in groups))
            rows = np.empty((len(keys), like.shape[1]), like.dtype)
            try:
                joined = b"".join(itertools.chain.from_iterable(replies))
                rows[order] = np.frombuffer(joined, like.dtype).reshape(rows.shape)
            except (TypeError, ValueError):
                raise self._incomplete() from None
            return rows

        return self._cache.read(keys, table.take("stamp", positions), like, fetch)

    def warm(self, table: Table) -> None:
        table.warm("stamp")
        self._cache.prepare(table.take("values", NO_KEYS), table.size)

    def history(self, user_id: bytes) -> tuple[bytes, bytes]:
        # The mark shares the user's slot. Without it, a shard that came back empty would show
        # every user as new.
        mark, *names = (self._user(user_id, kind) for kind in (None, LOGGED, RECORDED))
        [(whole, logged, recorded)] = self._server.send(("MGET", mark, *names))
        if whole != FORMAT:
            raise self._incomplete()
        return logged or b"", recorded or b""

    def check(self, stamp: int) -> None:
        if not self._held().get(stamp):
            raise self._incomplete()
        self.history(b"")

    def hold(self, versions: Sequence[VersionFiles], repair: bool = False) -> None:
        self._server.check_policy()
        self._fence.take()
        if repair:
            # Servers go on reading, so nothing is withdrawn before it is written again.
            strangers = self._held().keys() - self._known().keys()
            self._note("HDEL", "shown", *strangers)
        [shown] = self._server.send(("HGET", self._index, "shown"))
        marks = self._marks()
        if shown and b"-" not in shown and None in marks:
            raise self._incomplete()
        held, known = self._held(), self._known()
        self._check_owner(held, known)
        held = {} if repair else held
        ready = [table for stamp, table in _whole_tables(known).items() if held.get(stamp)]
        for files in versions:
            if held.get(files.stamp):
                continue
            table = files.table("rows")
            with self._server.durably():
                self._note("HSETNX", files.stamp, 0)
                for keys, stamps, positions in _only_in(table, ready):
                    self._write(keys, stamps, table.take("values", positions))
            with self._server.durably():
                self._note("HSET", files.stamp, 1)
            ready.append(table)

    def follow(self, manifest: Manifest, repair: bool = False) -> None:
        self._fence.take()
        known = self._known()
        self._check_owner(self._held(), known)
        self._show(manifest)
        kept = [stamp for stamp in known if known[stamp].number in manifest.available]
        tables = _whole_tables(known)
        needed = [tables[stamp] for stamp in kept if stamp in tables]
        sure = len(needed) == len(kept)  # If not, rows stay until a later `sync` sweeps them up.
        for stamp in self._held().keys() - kept:
            for keys, stamps, _ in (
                _only_in(tables[stamp], needed) if sure and stamp in tables else ()
            ):
                self._let_go(itertools.chain(*self._grouped(keys, stamps)[1]))
            self._note("HDEL", stamp)
        if repair and sure:
            self._sweep(needed)

    def withdraw(self, files: VersionFiles) -> None:
        """No other writer can need what has this stamp, so it passes the fence by."""
        self._server.send(("HDEL", self._index, files.stamp))
        for keys, stamps, _ in _only_in(files.table("rows"), []):
            if (own := stamps == files.stamp).any():
                names = itertools.chain(*self._grouped(keys[own], stamps[own])[1])
                self._server.send(*(("EXPIRE", name, GRACE_SECONDS) for name in names))

    def forget(self, users: Sequence[bytes]) -> None:
        self._delete([self._user(user, kind) for user in users for kind in (LOGGED, RECORDED)])

    def erase(self, forgotten: Forgotten) -> None:
        user_of = self._names.user_of
        for names in (
            self._server.keys(self._names.pattern(LOGGED, RECORDED)) if forgotten.users else ()
        ):
            names = [name for name in names if forgotten.reaches(user_of(name), b"")]
            found = zip(names, self._server.send(*(("GET", name) for name in names)), strict=True)
            self._delete([n for n, events in found if forgotten.reaches(user_of(n), events or b"")])

    def stamps(self) -> set[int]:
        return set(self._held())

    def is_empty(self) -> bool:
        users = self._server.keys(self._names.pattern(LOGGED, RECORDED))  # `record` needs no mark.
        return not (self._held() or any(self._marks()) or any(users))

    def identity(self) -> object:
        return self._server.identity()

    def nodes(self) -> list[str]:
        return list(self._server.nodes)

    def close(self) -> None:
        self._server.close()

    def _check_owner(self, held: dict[int, bool], known: dict[int, VersionFiles]) -> None:
        if held.keys() - known.keys():
            raise StoreError(
                f"{self._server.url} holds versions of this model that {self._root} does not. "
                "If the root was restored, run a2dcdr sync. If it is a copy, give it keys of its "
                "own: run a2dcdr sync --store files, then a2dcdr sync --store URL."
            )

    def _held(self) -> dict[int, bool]:
        """The stamps of the versions that have rows here, and whether each has all of them."""
        [fields] = self._server.send(("HGETALL", self._index))
        return {int(name): value == b"1" for name, value in fields.items() if name.isdigit()}

    def _marks(self) -> list[bytes | None]:
        return self._server.send(*(("GET", prefix) for prefix in self._names.prefixes))

    def _note(self, verb: str, *arguments: object) -> None:
        self._fence.send([(verb, self._index, *arguments)])

    def _delete(self, names: Sequence[bytes]) -> None:
        if names:
            self._fence.take()
            with self._server.durably():
                self._fence.send(("DEL", name) for name in names)

    def _known(self) -> dict[int, VersionFiles]:
        """The root's versions by stamp, with those that a killed publish left behind."""
        places = map(self._root.place, self._root.numbered("versions"))
        return {files.stamp: files for files in places}

    def _show(self, manifest: Manifest) -> None:
        """`shown` lists the versions whose histories may be here; a sign marks those in doubt."""
        [text] = self._server.send(("HGET", self._index, "shown"))
        before, lineage = set(map(int, (text or b"").split())), manifest.lineage(manifest.serving)
        stale = {abs(version) for version in before ^ lineage}
        if not stale:
            return
        doubtful = [*(before & lineage) - stale, *(-version for version in stale)]
        read = self._root.histories.read
        with self._server.durably():
            self._note("HSET", "shown", " ".join(map(str, doubtful)))
            for users in itertools.chain(*map(self._root.histories.users_of, sorted(stale))):
                named = ((self._user(user, LOGGED), read(user)) for user in users)
                self._fence.send(("SET", n, value) if value else ("DEL", n) for n, value in named)
            if text is None or not lineage & before:
                self._fence.send(("SET", prefix, FORMAT) for prefix in self._names.prefixes)
            self._note("HSET", "shown", " ".join(map(str, lineage)))

    def _sweep(self, kept: list[Table]) -> None:
        """Lets go of whatever the root does not account for."""
        kind_of, user_of = self._names.kind_of, self._names.user_of
        for names in self._server.keys(self._names.pattern(LOGGED, ROW)):
            logged = (name for name in names if kind_of(name) == LOGGED)
            self._fence.send(
                ("DEL", n) for n in logged if not self._root.histories.read(user_of(n))
            )
            names = [name for name in names if kind_of(name) == ROW]
            rows = np.frombuffer(b"".join(names), self._names.row_type)
            self._let_go(itertools.compress(names, _lacking(kept, rows["key"], rows["stamp"])))

    def _let_go(self, names: Iterable[bytes]) -> None:
        self._fence.send(("EXPIRE", name, GRACE_SECONDS) for name in names)

    def _write(self, keys: Array, stamps: Array, rows: Array) -> None:
        """A name only ever has one value, so a late write does no harm and needs no fence."""
        order, groups = self._grouped(keys, stamps)
        values = iter(rows[order].view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist())
        commands: list[Command] = [
            ("MSET", *itertools.chain.from_iterable(zip(names, values, strict=False)))
            for names in groups
        ]
        self._server.send(*commands)

    def _grouped(self, keys: Array, stamps: Array) -> tuple[Array | slice, list[list[bytes]]]:
        return self._names.rows(keys, stamps, by_slot=self._server.clustered)

    def _incomplete(self) -> StoreError:
        return StoreError(
            f"{self._server.url} does not hold all of the model in {self._root}. "
            "Load it with a2dcdr sync."
        )


def _whole_tables(versions: dict[int, VersionFiles]) -> dict[int, Table]:
    tables = {}
    for stamp, files in versions.items():
        with suppress(StoreError):
            tables[stamp] = files.table("rows")
    return tables


def _only_in(table: Table, others: Sequence[Table]) -> Iterator[tuple[Array, Array, Array]]:
    """The keys, stamps and positions of the rows that no other table has, in batches."""

    def unshared(other: Table) -> Sequence[Segment]:
        ours, theirs = ({s.link: s for s in each.segments} for each in (table, other))
        return [(ours | theirs)[link] for link in ours.keys() ^ theirs.keys()]

    # Two tables can differ only in keys that their unshared segments mention.
    segments = min(map(unshared, others), key=lambda s: sum(map(len, s)), default=table.segments)
    for keys in mentioned(segments):
        positions, found = table.find(keys)
        keys, positions = keys[found], positions[found]
        stamps = table.take("stamp", positions)
        new = np.flatnonzero(_lacking(others, keys, stamps))
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            yield keys[batch], stamps[batch], positions[batch]


def _lacking(tables: Sequence[Table], keys: Array, stamps: Array) -> Array:
    lacking = np.ones(len(keys), bool)
    for table in tables:
        lacking &= table.get("stamp", keys) != stamps  # No stamp is 0.
    return lacking
