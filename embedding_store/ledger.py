"""A version's ledger: the events that it and its ancestors have taken in."""

from collections.abc import Sequence

import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.copies import fetched
from a2dcdr.embedding_store.digest import sha256_of
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.segment import Array
from a2dcdr.object_store import Location, resolved, status
from a2dcdr.sections import Located


class LogFile(BaseModel, frozen=True):
    path: Located
    sha256: str
    domain: str | None = None
    size: int = 0
    modified: int = 0

    @classmethod
    def of(cls, path: Location, domain: str | None, known: "list[LogFile]") -> "LogFile":
        """A file whose size and time show it to be a known one is not read again."""
        size, modified, _ = status(path)
        found = cls(path=resolved(path), sha256="", domain=domain, size=size, modified=modified)
        for log in known:
            if (log.path, log.size, log.modified) == (found.path, size, modified):
                return found.model_copy(update={"sha256": log.sha256})
        return found.model_copy(update={"sha256": sha256_of(fetched(path, "logs"))})

    @property
    def content(self) -> tuple[str, str | None]:
        return self.sha256, self.domain


class Period(BaseModel, frozen=True):
    """A span's times. Without a span's fingerprints, every event of those times counts as known."""

    span: int | None
    first_event: int
    last_event: int


class Ledger(BaseModel, frozen=True):
    """All were trained on but the last span's events from `held_out_since` on."""

    logs: tuple[LogFile, ...]
    periods: tuple[Period, ...]
    first_event: int
    eval_since: int  # the latest `held_out_since` of any ancestor
    held_out_since: int

    @classmethod
    def of(cls, version: VersionFiles) -> "Ledger":
        return cls.model_validate_json(version.ledger.read_bytes())

    @classmethod
    def after(
        cls, parent: "Ledger | None", logs: Sequence[LogFile], period: Period, held_out_since: int
    ) -> "Ledger":
        """The ledger of a version that takes these in, on top of any parent's."""
        return cls(
            logs=(*(parent.logs if parent else ()), *logs),
            periods=(*(parent.periods if parent else ()), period),
            first_event=min(period.first_event, parent.first_event if parent else held_out_since),
            eval_since=max(held_out_since, parent.eval_since if parent else 0),
            held_out_since=held_out_since,
        )

    def covers(self, events: pa.Table) -> Array:
        """Marks the events of the period that was trained on."""
        times = events["timestamp"].to_numpy()
        return (times >= self.first_event) & (times < self.eval_since)
