"""The names of a root's keys on Valkey. docs/formats.md lays them out."""

import binascii
import functools
import itertools
import zlib

import numpy as np

from a2dcdr.embedding_store.segment import Array

ROW, LOGGED, RECORDED = b"e", b"h", b"r"
_GROUPS = 64  # A request sends a cluster one command for each.
_SLOTS = 16_384


@functools.cache
def _tags() -> list[bytes]:
    """Hash tags whose slots lie evenly over the cluster's, so that its shards fill evenly."""
    found: dict[int, bytes] = {}
    for letters in itertools.product(b"abcdefghijklmnopqrstuvwxyz", repeat=3):
        group, place = divmod(binascii.crc_hqx(bytes(letters), 0) % _SLOTS, _SLOTS // _GROUPS)
        if abs(place - _SLOTS // _GROUPS // 2) < 32:
            found.setdefault(group, b"{%b}" % bytes(letters))
    return [found[group] for group in range(_GROUPS)]


class Names:
    """Each name begins with one of the `prefixes`, which chooses its slot."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.prefixes = [namespace.encode() + tag for tag in _tags()]
        self.index = self.prefixes[0] + b"index"
        self._prefixes = np.array(self.prefixes)
        self._start = self._prefixes.itemsize
        self.row_type = np.dtype(
            [("prefix", self._prefixes.dtype), ("kind", "S1"), ("key", "<i8"), ("stamp", "<u4")]
        )

    def user(self, user_id: bytes, kind: bytes | None) -> bytes:
        """Only a name's first braces choose its slot, so a user's id cannot."""
        prefix = self.prefixes[zlib.crc32(user_id) % _GROUPS]
        return prefix + kind + user_id if kind else prefix

    def rows(
        self, keys: Array, stamps: Array, by_slot: bool
    ) -> tuple[Array | slice, list[list[bytes]]]:
        """The rows' order, and their names in lists that one command may take."""
        group = keys & (_GROUPS - 1)
        names = np.empty(len(keys), self.row_type)
        names["prefix"], names["kind"] = self._prefixes[group], ROW
        names["key"], names["stamp"] = keys, stamps
        packed = names.view(f"V{names.itemsize}")
        if not by_slot:
            return slice(None), [packed.tolist()]
        order = np.argsort(group, kind="stable")
        ordered, ends = packed[order].tolist(), np.cumsum(np.bincount(group)).tolist()
        return order, [ordered[a:b] for a, b in itertools.pairwise([0, *ends]) if a < b]

    def pattern(self, *kinds: bytes) -> str:
        return f"{self._namespace}{{???}}[{b''.join(kinds).decode()}]*"

    def prefix_of(self, name: bytes) -> bytes:
        return name[: self._start]

    def kind_of(self, name: bytes) -> bytes:
        return name[self._start : self._start + 1]

    def user_of(self, name: bytes) -> bytes:
        return name[self._start + 1 :]
