"""Recorded events on Valkey: one string for each user, which expires."""

import math
from collections.abc import Callable, Iterator, Sequence

from a2dcdr.embedding_store.recorded import PAGE, Combine, Recorded, RecordedEvents
from a2dcdr.embedding_store.valkey_names import RECORDED, Names
from a2dcdr.embedding_store.valkey_server import Server

_SWAP = """if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) return 1"""


class ValkeyRecorded(RecordedEvents):
    def __init__(self, server: Server, names: Names) -> None:
        self._server, self._names = server, names

    def change(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None:
        name, swapped = self._names.user(user_id, RECORDED), False
        while not swapped:
            old = self._server.send(("GET", name))[0] or b""
            [swapped] = self._server.send(self._swap(old, Recorded(user_id, change(old), seconds)))

    def pages(self) -> Iterator[list[Recorded]]:
        for names in self._server.keys(self._names.pattern(RECORDED)):
            for start in range(0, len(names), PAGE):
                yield self.of([self._names.user_of(name) for name in names[start : start + PAGE]])

    def of(self, users: Sequence[bytes]) -> list[Recorded]:
        names = [self._names.user(user, RECORDED) for user in users]
        replies = self._server.send(*((verb, name) for name in names for verb in ("GET", "PTTL")))
        found = zip(users, replies[::2], replies[1::2], strict=True)
        return [
            Recorded(user, events, ms / 1000) for user, events, ms in found if events and ms > 0
        ]

    def merge(self, page: Sequence[Recorded], combine: Combine) -> None:
        while page:
            found = {each.user_id: each for each in self.of([each.user_id for each in page])}
            changed, swaps = [], []
            for coming in page:
                user_id, here, left = found.get(coming.user_id) or (coming.user_id, b"", 0)
                if here != coming.events:
                    both = combine(here, coming.events) if here else coming.events
                    changed.append(coming)
                    swaps.append(
                        self._swap(here, Recorded(user_id, both, max(coming.seconds, left)))
                    )
            swapped = self._server.send(*swaps)
            page = [coming for coming, done in zip(changed, swapped, strict=True) if not done]

    def _swap(self, old: bytes, new: Recorded) -> tuple[object, ...]:
        name = self._names.user(new.user_id, RECORDED)
        return "EVAL", _SWAP, 1, name, old, new.events, math.ceil(1000 * new.seconds)
