"""Keeps a writer that has lost its claim on a bucket from changing the root's keys on Valkey.

A writer puts a random token in each of the root's slots, and its changes run in a script that
checks the token there. Tokens have no order, so a bucket that is restored from a backup, with older
claims, is not locked out. The bucket decides instead: a writer reads the tokens, confirms its
claim, and replaces only what it read. So it never replaces the token of a writer that came later.
"""

import secrets
from collections.abc import Iterable

from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.valkey_names import Names
from a2dcdr.embedding_store.valkey_server import Command, Server
from a2dcdr.errors import StoreError
from a2dcdr.object_store import is_uri

_WRITER = b"writer"
# A full server lets a script go on once it has written, and `forget` must work on one.
_TAKE = """if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], ARGV[2]) return 1"""
# After the token, each key has a verb, a count and that many arguments.
_CHANGE = """if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
local at = 2
for i = 2, #KEYS do
    local last = at + 1 + ARGV[at + 1]
    redis.call(ARGV[at], KEYS[i], unpack(ARGV, at + 2, last))
    at = last + 1
end
return 1"""


class Fence:
    """A folder's lock never passes to another writer, so its changes are sent as they are."""

    def __init__(self, root: Root, server: Server, names: Names) -> None:
        self._root, self._server, self._names = root, server, names
        self._needed, self._taken = is_uri(root.location), False
        self._token = secrets.token_hex(8)

    def take(self) -> None:
        """Must come before the reads that a change rests on."""
        names = [prefix + _WRITER for prefix in self._names.prefixes]
        while self._needed and not self._taken:
            tokens = self._server.send(*(("GET", name) for name in names))
            self._root.confirm()
            swaps = (
                ("EVAL", _TAKE, 1, name, old or b"", self._token)
                for name, old in zip(names, tokens, strict=True)
            )
            self._taken = all(self._server.send(*swaps))

    def send(self, commands: Iterable[Command]) -> None:
        """Each command must have one key, just after its verb."""
        if not self._needed:
            self._server.send(*commands)
            return
        slots: dict[bytes, tuple[list[bytes], list[object]]] = {}
        for verb, name, *rest in commands:
            if (prefix := self._names.prefix_of(name)) not in slots:
                slots[prefix] = [prefix + _WRITER], [self._token]
            names, arguments = slots[prefix]
            names.append(name)
            arguments += verb, len(rest), *rest
        scripts = (("EVAL", _CHANGE, len(names), *names, *rest) for names, rest in slots.values())
        if not all(self._server.send(*scripts)):
            self._root.confirm()
            raise StoreError(
                f"{self._server.url} lost data during the write, or a copy of {self._root} "
                "began to write to it. Try again."
            )
