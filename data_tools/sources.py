"""Turns what a user types for their logs into a list of files."""

import fnmatch
import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from a2dcdr.errors import UserError
from a2dcdr.object_store import Location, checked, exists, is_uri, names, resolved, status
from a2dcdr.sections import Located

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

    path: Located
    domain: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.domain is None else f"{self.domain}={self.path}"


Log = str | Path | Source


def sources(logs: Log | Sequence[Log]) -> list[Source]:
    """Expands files, folders and globs, each of which may follow `DOMAIN=`."""
    found: dict[tuple[Location, str | None], Source] = {}
    for log in [logs] if isinstance(logs, Log) else logs:
        for source in _expand(log):
            key = (resolved(source.path), source.domain)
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
    named = paths == [pattern if is_uri(pattern) else Path(pattern).expanduser()]
    files = []
    for path in paths:
        if isinstance(path, Path) and not (path.is_file() or path.is_dir()):
            raise UserError(f"{path} is not a file.")
        if (found := status(path)).is_folder:
            files += _logs_in(path)
        elif found.size:
            files.append(path)
        elif named:
            raise UserError(f"{path} is empty.")
    if not files:
        raise UserError(f"{pattern} holds no log files.")
    return [Source(path=path, domain=domain) for path in files]


def _matches(pattern: str) -> Sequence[Location]:
    if is_uri(pattern):
        if exists(uri := checked(pattern)):
            return [uri]
        base, *parts = re.split(r"/(?=[^/]*[*?\[])", uri, maxsplit=1)
        found = sorted(set(_objects(base, parts[0].split("/")))) if parts and is_uri(base) else []
        return [each for each in found if "**" not in uri or not status(each).is_folder]
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 - Path would take "" for this folder.
    if os.path.exists(pattern):  # noqa: PTH110
        return [Path(pattern)]
    paths = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    # `**` finds a folder's files itself. It also gives the folder before it, even an absent one.
    return [p for p in paths if "**" not in pattern or (os.path.lexists(p) and not p.is_dir())]


def _objects(uri: str, parts: Sequence[str]) -> Iterator[str]:
    """Matches as `glob` does. TensorFlow's own has no `**`, and lists everything below."""
    if not parts:
        yield uri
    elif parts[0] == "**":
        yield from _objects(uri, parts[1:])
    if parts and exists(uri) and status(uri).is_folder:
        for name in fnmatch.filter(names(uri), parts[0]):
            if not name.startswith(".") or parts[0].startswith("."):
                yield from _objects(f"{uri}/{name}", parts if parts[0] == "**" else parts[1:])


def _logs_in(folder: Location) -> list[Location]:
    inside: Sequence[Location]
    if isinstance(folder, Path):
        inside = sorted(folder.iterdir())
    else:
        inside = [f"{folder}/{name}" for name in names(folder)]
    files = []
    for path in inside:
        name = Path(path).name
        if name.startswith((".", "_")):  # Checksums, _SUCCESS and unfinished output.
            continue
        if path.is_dir() if isinstance(path, Path) else status(path).is_folder:
            files += _logs_in(path)
        elif not kind_of(Path(name)) and Path(name.removesuffix(".gz")).suffix:
            logger.warning("%s is not named like a log, and is left out.", path)
        elif status(path).size:
            files.append(path)
    return files
