"""Turns what a user types for their logs into a list of files."""

import glob
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)

_KINDS = {
    "parquet": "parquet|pq",
    "json": "jsonl|ndjson|json",
    "tfrecord": "tfrecords?|tfrec",
    "delimited": "csv|tsv|txt|dat|data|inter|log",
}
_SHARD_AND_PACKING = r"(\.gz|\.zst|[-_.]\d+(-of-\d+)?)*$"


class Source(BaseModel, frozen=True):
    """A file of events. With a domain, all of its events are of that domain."""

    path: Path
    domain: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.domain is None else f"{self.domain}={self.path}"


Log = str | Path | Source


def sources(logs: Log | Sequence[Log]) -> list[Source]:
    """Expands files, folders and globs, each of which may follow `DOMAIN=`."""
    found: dict[tuple[Path, str | None], Source] = {}
    for log in [logs] if isinstance(logs, Log) else logs:
        for source in _expand(log):
            key = (source.path.resolve(), source.domain)
            if key in found:
                raise UserError(
                    f"{found[key]} and {source} hold the same events. Give only one of them."
                )
            found[key] = source
    if not found:
        raise UserError("No log was given.")
    return list(found.values())


def kind_of(path: Path) -> str | None:
    """The format that a file's name promises."""
    for kind, suffixes in _KINDS.items():
        if re.search(rf"\.({suffixes}){_SHARD_AND_PACKING}", path.name, re.IGNORECASE):
            return kind
    return None


def _expand(log: Log) -> list[Source]:
    if isinstance(log, Source):
        domain, pattern = log.domain, str(log.path)
    else:
        domain, pattern = None, str(log)
        name, equals, rest = pattern.partition("=")
        # A partition's folder, such as day=2024-03-31, has the same form as a named domain.
        if equals and name.strip() and os.sep not in name and not _matches(pattern):
            domain, pattern = name.strip(), rest.strip()
    paths = _matches(pattern)
    if not paths:
        raise UserError(f"{pattern or log} does not exist.")
    named = paths == [Path(pattern).expanduser()]
    files = []
    for path in paths:
        if path.is_dir():
            files += _logs_in(path)
        elif not path.is_file():
            raise UserError(f"{path} is not a file.")
        elif path.stat().st_size:
            files.append(path)
        elif named:
            raise UserError(f"{path} is empty.")
    if not files:
        raise UserError(f"{pattern} holds no log files.")
    return [Source(path=path, domain=domain) for path in files]


def _matches(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 - Path would take "" for this folder.
    if os.path.exists(pattern):  # noqa: PTH110
        return [Path(pattern)]
    paths = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    # `**` finds a folder's files itself.
    return [path for path in paths if "**" not in pattern or not path.is_dir()]


def _logs_in(folder: Path) -> list[Path]:
    files = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):  # Checksums, _SUCCESS and unfinished output.
            continue
        if path.is_dir():
            files += _logs_in(path)
        elif not kind_of(path) and Path(path.name.removesuffix(".gz")).suffix:
            logger.warning("%s is not named like a log, and is left out.", path)
        elif path.stat().st_size:
            files.append(path)
    return files
