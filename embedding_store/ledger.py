"""A version's ledger: the events that it and its ancestors have taken in."""

import hashlib
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.segment import Array


class LogFile(BaseModel, frozen=True):
    path: Path
    sha256: str
    domain: str | None = None
    size: int = 0
    modified: int = 0

    @classmethod
    def of(cls, path: Path, domain: str | None, known: "list[LogFile]") -> "LogFile":
        """A file whose size and time show it to be a known one is not read again."""
        path, status = path.resolve(), path.stat()
        found = cls(
            path=path, sha256="", domain=domain, size=status.st_size, modified=status.st_mtime_ns
        )
        for log in known:
            if (log.path, log.size, log.modified) == (path, found.size, found.modified):
                return found.model_copy(update={"sha256": log.sha256})
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return found.model_copy(update={"sha256": digest.hexdigest()})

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

    def covers(self, events: pa.Table) -> Array:
        """Marks the events of the period that was trained on."""
        times = events["timestamp"].to_numpy()
        return (times >= self.first_event) & (times < self.eval_since)
