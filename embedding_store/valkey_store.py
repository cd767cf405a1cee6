"""The store on Valkey or Redis. docs/formats.md lays out its keys.

A row's name holds the stamp of the version that wrote it. So a row is never overwritten, versions
share the rows that did not change, and switching between them writes no row at all.
"""

import binascii
import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.segment import NO_KEYS, Array, Segment
from a2dcdr.embedding_store.store import Store
from a2dcdr.embedding_store.table import Table, mentioned
from a2dcdr.embedding_store.valkey_server import Command, Server
from a2dcdr.errors import StoreError

FORMAT = b"1"
GRACE_SECONDS = 60  # for a server that is still loading the versions after a collected one
_GROUPS = 64  # A request sends a cluster one command for each.
_SLOTS = 16_384
_BATCH = 16_384
_ROW, _LOGGED, _RECORDED = b"e", b"h", b"r"
_SWAP = """if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3]) return 1"""


@functools.cache
def _tags() -> list[bytes]:
    """Hash tags whose slots lie evenly over the cluster's, so that its shards fill evenly."""
    found: dict[int, bytes] = {}
    for letters in itertools.product(b"abcdefghijklmnopqrstuvwxyz", repeat=3):
        group, place = divmod(binascii.crc_hqx(bytes(letters), 0) % _SLOTS, _SLOTS // _GROUPS)
        if abs(place - _SLOTS // _GROUPS // 2) < 32:
            found.setdefault(group, b"{%b}" % bytes(letters))
    return [found[group] for group in range(_GROUPS)]


class ValkeyStore(Store):
    def __init__(self, root: Root, server: Server, namespace: str, cache: RowCache) -> None:
        self._root, self._server, self._cache = root, server, cache
        self._namespace = namespace.encode()
        self._prefixes = np.array([self._namespace + tag for tag in _tags()])
        self._index = self._prefixes[0] + b"index"
        self._name = np.dtype(
            [("prefix", self._prefixes.dtype), ("kind", "S1"), ("key", "<i8"), ("stamp", "<u4")]
        )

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
        mark, *names = (self._user(user_id, kind) for kind in (None, _LOGGED, _RECORDED))
        [(whole, logged, recorded)] = self._server.send(("MGET", mark, *names))
        if whole != FORMAT:
            raise self._incomplete()
        return logged or b"", recorded or b""

    def record(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None:
        name, swapped = self._user(user_id, _RECORDED), False
        while not swapped:
            old = self._server.send(("GET", name))[0] or b""
            [swapped] = self._server.send(("EVAL", _SWAP, 1, name, old, change(old), seconds))

    def check(self, stamp: int) -> None:
        if not self._held().get(stamp):
            raise self._incomplete()
        self.history(b"")

    def hold(self, versions: Sequence[VersionFiles], repair: bool = False) -> None:
        self._server.check_policy()
        if repair:
            # Servers go on reading, so nothing is withdrawn before it is written again.
            strangers = self._held().keys() - self._known().keys()
            self._server.send(("HDEL", self._index, "shown", *strangers))
        [shown] = self._server.send(("HGET", self._index, "shown"))
        marks = self._server.send(*(("GET", prefix) for prefix in self._prefixes.tolist()))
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
                self._server.send(("HSETNX", self._index, files.stamp, 0))
                for keys, stamps, positions in _only_in(table, ready):
                    self._write(keys, stamps, table.take("values", positions))
            with self._server.durably():
                self._server.send(("HSET", self._index, files.stamp, 1))
            ready.append(table)

    def follow(self, manifest: Manifest, repair: bool = False) -> None:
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
            self._server.send(("HDEL", self._index, stamp))
        if repair and sure:
            self._sweep(needed)

    def withdraw(self, files: VersionFiles) -> None:
        self._server.send(("HDEL", self._index, files.stamp))
        for keys, stamps, _ in _only_in(files.table("rows"), []):
            if (own := stamps == files.stamp).any():
                self._let_go(itertools.chain(*self._grouped(keys[own], stamps[own])[1]))

    def forget(self, users: Sequence[bytes]) -> None:
        with self._server.durably():
            self._server.send(
                *(("DEL", self._user(u, _LOGGED), self._user(u, _RECORDED)) for u in users)
            )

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
            self._server.send(("HSET", self._index, "shown", " ".join(map(str, doubtful))))
            for users in itertools.chain(*map(self._root.histories.users_of, sorted(stale))):
                named = ((self._user(user, _LOGGED), read(user)) for user in users)
                self._server.send(
                    *(("SET", n, value) if value else ("DEL", n) for n, value in named)
                )
            if text is None or not lineage & before:
                self._server.send(*(("SET", prefix, FORMAT) for prefix in self._prefixes.tolist()))
            self._server.send(("HSET", self._index, "shown", " ".join(map(str, lineage))))

    def _sweep(self, kept: list[Table]) -> None:
        """Lets go of whatever the root does not account for."""
        start = self._prefixes.itemsize
        for names in self._server.keys(f"{self._namespace.decode()}{{*"):
            logged = (name for name in names if name[start : start + 1] == _LOGGED)
            strays = [n for n in logged if not self._root.histories.read(n[start + 1 :])]
            self._server.send(*(("DEL", name) for name in strays))
            names = [name for name in names if name[start : start + 1] == _ROW]
            rows = np.frombuffer(b"".join(names), self._name)
            self._let_go(itertools.compress(names, _lacking(kept, rows["key"], rows["stamp"])))

    def _let_go(self, names: Iterable[bytes]) -> None:
        self._server.send(*(("EXPIRE", name, GRACE_SECONDS) for name in names))

    def _write(self, keys: Array, stamps: Array, rows: Array) -> None:
        order, groups = self._grouped(keys, stamps)
        values = iter(rows[order].view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist())
        commands: list[Command] = [
            ("MSET", *itertools.chain.from_iterable(zip(names, values, strict=False)))
            for names in groups
        ]
        self._server.send(*commands)

    def _grouped(self, keys: Array, stamps: Array) -> tuple[Array | slice, list[list[bytes]]]:
        """The rows' names in lists that one command may take, and their order there."""
        group = keys & (_GROUPS - 1)
        names = np.empty(len(keys), self._name)
        names["prefix"], names["kind"] = self._prefixes[group], _ROW
        names["key"], names["stamp"] = keys, stamps
        packed = names.view(f"V{names.itemsize}")
        if not self._server.clustered:
            return slice(None), [packed.tolist()]
        order = np.argsort(group, kind="stable")
        ordered, ends = packed[order].tolist(), np.cumsum(np.bincount(group)).tolist()
        return order, [ordered[a:b] for a, b in itertools.pairwise([0, *ends]) if a < b]

    def _user(self, user_id: bytes, kind: bytes | None) -> bytes:
        """Only a name's first braces choose its slot, so a user's id cannot."""
        prefix = bytes(self._prefixes[zlib.crc32(user_id) % _GROUPS])
        return prefix + kind + user_id if kind else prefix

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
