"""Recorded events. The root has no copy of them, so they must follow it between stores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from a2dcdr.embedding_store.histories import join, split

PAGE = 500  # users

Combine = Callable[[bytes, bytes], bytes]


class Recorded(NamedTuple):
    user_id: bytes
    events: bytes
    seconds: float  # until they expire


class RecordedEvents(ABC):
    @abstractmethod
    def change(self, user_id: bytes, change: Callable[[bytes], bytes], seconds: int) -> None: ...

    @abstractmethod
    def pages(self) -> Iterator[list[Recorded]]:
        """Every user's, some perhaps twice."""

    @abstractmethod
    def of(self, users: Sequence[bytes]) -> list[Recorded]:
        """Leaves out the users who have none."""

    @abstractmethod
    def merge(self, page: Sequence[Recorded], combine: Combine) -> None:
        """Adds to each user's atomically, and keeps the longer lifetime.

        `combine` gets what is here and what comes, if both have events and they differ.
        """


def combined(here: bytes, coming: bytes, features: int) -> bytes:
    """A click outranks its impression, since there is no telling which store was written last."""
    events = {event[:3]: event for event in split(here, features)}
    for event in split(coming, features):
        if event[3] > events.setdefault(event[:3], event)[3]:
            events[event[:3]] = event
    return join(sorted(events.values()))
