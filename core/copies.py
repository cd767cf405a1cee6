"""This machine's copies of files in object stores."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from a2dcdr.errors import UserError
from a2dcdr.object_store import Location, Status, checked, download, exists, is_uri, names, status

_UNUSED_SECONDS = 24 * 3600


def cache_folder(kind: str, key: str) -> Path:
    """A place that only this user can read, since copies hold users' events."""
    return private(_cache() / kind) / hashlib.sha256(key.encode()).hexdigest()[:32]


def state_folder(kind: str) -> Path:
    """Where this machine keeps what is not a copy, and so must outlast its cache."""
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    # Unlike Path's, this does not raise for a user who has no home.
    return Path(os.path.expanduser(home), "a2dcdr", kind).absolute()  # noqa: PTH111


def private(folder: Path) -> Path:
    """Makes the folder and its parent, for this user alone."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "a2dcdr").expanduser().absolute()


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Waits for other processes and threads that work on the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def fetched(location: Location, kind: str = "artifacts") -> Path:
    """A local copy of a file or folder that no longer changes. A local path is its own copy."""
    if not is_uri(location):
        return Path(location)
    if not exists(uri := checked(str(location))):
        raise UserError(f"{uri} does not exist.")
    found = dict(_files_in(uri))
    # A name may be used again, as when a log has grown or a pipeline's metadata is reset.
    folder = cache_folder(kind, f"{uri} {found}")
    copy, draft = folder / "copy" / uri.rpartition("/")[2], folder / "draft"
    with exclusively(folder.parent):
        if not copy.exists():
            shutil.rmtree(folder, ignore_errors=True)
            copy.parent.mkdir(parents=True)
            (folder / "uri").write_text(uri, encoding="utf-8")
            discard_unused_copies()
            for each in found:
                download(each, draft / each.removeprefix(uri).lstrip("/"))
            if not found:
                draft.mkdir()
            draft.replace(copy)
        folder.touch()
    return copy


def _files_in(uri: str) -> Iterator[tuple[str, Status]]:
    if (found := status(uri)).is_folder:
        for name in names(uri):
            yield from _files_in(f"{uri}/{name}")
    else:
        yield uri, found


def discard_copies(kind: str, under: str = "") -> None:
    """Deletes what `fetched` has kept of the URIs that begin so."""
    for note in _cache().glob(f"{kind}/*/uri"):
        with suppress(FileNotFoundError):
            if note.read_text(encoding="utf-8").startswith(under):
                shutil.rmtree(note.parent)


def discard_unused_copies() -> None:
    for note in _cache().glob("*/*/uri"):
        with suppress(FileNotFoundError):
            if note.parent.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(note.parent)
