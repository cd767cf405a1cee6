"""A root's manifest: its versions, which of them serves, and the events that none has learned."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel

FORMAT = 2


class Entry(BaseModel):
    """One published version. Its `parent` was serving when it was trained."""

    version: int
    published: str
    first_event: str
    eval_since: str
    last_event: str
    gate: dict[str, Any]
    metrics: dict[str, Any]
    parent: int | None = None
    span: int | None = None
    new_events: int | None = None
    tables: dict[str, int] = {}
    collected: bool = False


class Span(BaseModel):
    """One run's new events. The next run takes those that are waiting; the rest are set aside."""

    span: int
    state: Literal["waiting", "refused", "rolled_back"]
    events: int | None
    first_event: str
    last_event: str
    refusals: int = 0


class FormerStore(BaseModel):
    """A Valkey store that the root has left, or did not finish moving to."""

    url: str
    nodes: list[str]
    namespace: str
    owner: str | None
    stamps: list[int]  # of the versions that it held then
    has_events: bool = False  # recorded ones that have yet to follow the root


class Manifest(BaseModel):
    format: Literal[1, 2] = 2
    serving: int | None = None
    previous: int | None = None
    keep: int = 2
    store: str | None = None  # a URL without its password, or None for the root's own files
    nodes: list[str] = []  # other ways into a cluster
    namespace: str | None = None  # begins the name of each of the root's keys in a store
    owner: str | None = None  # the identity of the root that made those keys, if it is known
    seat: tuple[str, int] | None = None  # of the root that last wrote to them
    former_stores: list[FormerStore] = []
    last_span: int = 0
    unlearned: list[Span] = []
    versions: list[Entry] = []

    def entry(self, number: int) -> Entry:
        return next(entry for entry in self.versions if entry.version == number)

    @property
    def available(self) -> list[int]:
        return [entry.version for entry in self.versions if not entry.collected]

    def lineage(self, number: int | None) -> set[int]:
        """The version and its ancestors."""
        parents, found = {entry.version: entry.parent for entry in self.versions}, set()
        while number is not None:
            found.add(number)
            number = parents[number]
        return found

    def leave_unlearned(
        self, entry: Entry, state: Literal["waiting", "refused", "rolled_back"]
    ) -> None:
        if entry.span is not None:
            times = {"first_event": entry.first_event, "last_event": entry.last_event}
            self.unlearned.append(
                Span(span=entry.span, state=state, events=entry.new_events, **times)
            )

    def absorb(self, spans: Collection[int], refused: bool = False) -> None:
        """Drops spans that a run took over. One refusal may not be a waiting span's own fault."""
        for span in self.unlearned:
            span.refusals += refused and span.span in spans
        self.unlearned = [
            span
            for span in self.unlearned
            if span.span not in spans or (refused and span.state == "waiting" and span.refusals < 2)
        ]

    def switch(self, number: int) -> None:
        """Sets aside the events that only the version being left has learned."""
        left, joined = self.lineage(self.serving), self.lineage(number)
        for version in sorted(left - joined):
            self.leave_unlearned(self.entry(version), "rolled_back")
        learned = {self.entry(version).span for version in joined}
        self.unlearned = [span for span in self.unlearned if span.span not in learned]
        self.previous, self.serving = self.serving, number

    def retire(self) -> None:
        """Marks the versions that neither a reader nor a rollback can need."""
        parent = self.entry(self.serving).parent if self.serving else None
        kept = {self.serving, self.previous, parent, *self.available[-self.keep :]}
        for entry in self.versions:
            entry.collected |= entry.version not in kept
