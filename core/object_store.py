"""Files in object stores, through TensorFlow's file systems, and this machine's copies of them."""

import fcntl
import hashlib
import importlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from a2dcdr.errors import StoreError, UserError

_URI = re.compile(r"([a-z][a-z0-9+]+)://([^/]*)")
_UNUSED_SECONDS = 24 * 3600


class Status(NamedTuple):
    size: int
    modified: int  # in nanoseconds


def is_uri(location: str | Path) -> bool:
    return isinstance(location, str) and bool(_URI.match(location))


def checked(uri: str) -> str:
    """The URI as it is stored and shown."""
    scheme, _, rest = uri.partition("://")
    if re.match(r"[^/]*@|[^/]+:.*@", rest) or re.search(r"\?.*=", rest):
        raise UserError(  # The message must not repeat the URI.
            f"Expected a URI such as {scheme}://bucket/folder, without credentials or options. "
            "Give those in the environment."
        )
    return f"{scheme}://{rest.rstrip('/')}"


@contextmanager
def file_system(uri: str) -> Iterator[Any]:
    """Gives `tf.io.gfile`, and turns its errors into ours."""
    scheme = checked(uri).partition(":")[0]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    if scheme not in tf.io.gfile.get_registered_schemes():
        with suppress(ImportError):
            importlib.import_module("tensorflow_io")
        if scheme not in tf.io.gfile.get_registered_schemes():
            fix = "Install a2dcdr[s3]." if scheme == "s3" else "Use gs://, s3:// or a local path."
            raise UserError(f"TensorFlow has no file system for {uri}. {fix}")
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise StoreError(
            f"{uri} cannot be used: {error.message.strip().rstrip('.')}. "
            "Check the bucket, the endpoint and the credentials."
        ) from None


def listing(uri: str) -> dict[str, Status]:
    """A folder's files by their relative paths, or a file under the name "". Empty if absent."""
    with file_system(uri) as files:
        if not files.exists(uri):
            return {}
        if not (status := files.stat(uri)).is_directory:
            return {"": Status(status.length, status.mtime_nsec)}
        names = sorted(name.rstrip("/") for name in files.listdir(uri))
    return {
        f"{name}/{below}".rstrip("/"): status
        for name in names
        for below, status in listing(f"{uri}/{name}").items()
    }


def download(uri: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_system(uri) as files:
        files.copy(uri, str(path), overwrite=True)


def upload(path: Path, uri: str) -> None:
    with file_system(uri) as files:
        if uri.startswith("file:"):  # An object store needs no folders.
            files.makedirs(uri.rpartition("/")[0])
        files.copy(str(path), uri, overwrite=True)


def cache_folder(kind: str, key: str = "") -> Path:
    """A place that only this user can read, since copies hold users' events."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "a2dcdr"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / kind).mkdir(mode=0o700, exist_ok=True)
    return home / kind / (key and hashlib.sha256(key.encode()).hexdigest()[:32])


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Waits for other processes and threads that work on the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def fetched(location: str | Path) -> Path:
    """A local copy of a file or folder that no longer changes. A local path is its own copy."""
    if not is_uri(location):
        return Path(location)
    uri = checked(str(location))
    if not (found := listing(uri)):
        raise UserError(f"{uri} does not exist.")
    # A name may be used again, as when a pipeline's metadata is reset.
    folder = cache_folder("copies", f"{uri} {found}")
    copy, draft = folder / "copy" / uri.rpartition("/")[2], folder / "draft"
    with exclusively(folder.parent):
        if not copy.exists():
            discard_copies(unused_for=_UNUSED_SECONDS)
            shutil.rmtree(folder, ignore_errors=True)
            copy.parent.mkdir(parents=True)
            (folder / "uri").write_text(uri, encoding="utf-8")
            for name in found:
                download(f"{uri}/{name}".rstrip("/"), draft / name)
            draft.replace(copy)
        folder.touch()
    return copy


def discard_copies(under: str = "", unused_for: float = 0) -> None:
    """Deletes what `fetched` has kept of the URIs that begin so."""
    for folder in cache_folder("copies").iterdir():
        with suppress(FileNotFoundError):
            old = not unused_for or folder.stat().st_mtime < time.time() - unused_for
            if old and (folder / "uri").read_text(encoding="utf-8").startswith(under):
                shutil.rmtree(folder)


@contextmanager
def delivering(location: str | Path) -> Iterator[Path]:
    """A local folder whose files are at `location` once the block has ended without an error."""
    if not is_uri(location):
        Path(location).mkdir(parents=True, exist_ok=True)
        yield Path(location)
        return
    uri = checked(str(location))
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        for path in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            upload(path, f"{uri}/{path.relative_to(scratch)}")
