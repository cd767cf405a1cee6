"""Files in object stores, through TensorFlow's file systems."""

import ctypes
import functools
import importlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from a2dcdr.errors import StoreError, UserError
from a2dcdr.quiet import quieten_tensorflow

Location = str | Path

_SCHEMES = ("gs", "s3", "file")
_BLOCK = 16 << 20


class Status(NamedTuple):
    size: int
    modified: int  # in nanoseconds
    is_folder: bool


def is_uri(location: Location) -> bool:
    return isinstance(location, str) and bool(re.match(r"[A-Za-z][\w+]+://", location))


def located(location: Location) -> Location:
    """A URI as it is stored and shown, or else a Path."""
    if is_uri(location):
        return checked(str(location))
    if _has_scheme(location):
        raise UserError("A URI needs two slashes. In Python, give it as a string, not a Path.")
    return Path(location)


def on_disk(output: Location) -> Path:
    """Without this check, an output that was given as a URI would land in a folder named `s3:`."""
    if _has_scheme(output):
        raise UserError("Only roots, logs and catalogues may be URIs. Write this to a local path.")
    return Path(output)


def _has_scheme(location: Location) -> bool:
    return str(location).startswith(tuple(f"{scheme}:/" for scheme in _SCHEMES))


def resolved(location: Location) -> Location:
    """The same for every way to name a file."""
    return location if is_uri(location) else Path(location).resolve()


def checked(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    if re.match(r"[^/]*@|[^/]+:.*@", rest) or re.search(r"\?[\w-]+=", rest):
        raise UserError(  # The message must not repeat the URI.
            "Expected a URI such as s3://bucket/folder, without credentials or options. "
            "Give those in the environment."
        )
    if scheme not in _SCHEMES:
        raise UserError(f"Expected a local path, gs://, s3:// or file://, got {scheme}://.")
    if not rest.strip("/") or rest.startswith("/") != (scheme == "file"):
        raise UserError(f"Expected a URI such as s3://bucket/folder or file:///folder, got {uri}.")
    return f"{scheme}://{rest.rstrip('/')}"


@contextmanager
def file_system(uri: str) -> Iterator[Any]:
    """Gives `tf.io.gfile`, ready for that URI, and turns its errors into ours."""
    quieten_tensorflow()
    import tensorflow as tf

    if uri.startswith("s3:"):
        _load_s3()
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise StoreError(
            f"{uri} cannot be used ({type(error).__name__}: {error.message.strip(' :.')}). "
            "Check the bucket, the endpoint and the credentials."
        ) from None


@functools.cache
def _load_s3() -> None:
    os.environ.setdefault("AWS_RETRY_MODE", "standard")  # The default tries for a minute a call.
    # TensorFlow reads one and Beam the other. With only one set, half of a run would go to Amazon.
    if endpoint := os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("S3_ENDPOINT"):
        for name in ("AWS_ENDPOINT_URL", "S3_ENDPOINT"):
            os.environ.setdefault(name, endpoint)
    with suppress(ImportError):
        importlib.import_module("tensorflow_io")
    import tensorflow as tf

    if "s3" not in tf.io.gfile.get_registered_schemes():
        raise UserError("s3:// needs TensorFlow 2.16 and a2dcdr's [s3] extra.")
    # Once it has used S3, tensorflow-io 0.37 aborts in a C++ destructor as the process ends. This
    # ends it with its own status before that, and after Python has shut down in full.
    with suppress(AttributeError):  # Only glibc has the call.
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)


def status(location: Location) -> Status:
    if not is_uri(location):
        found = Path(location).stat()
        return Status(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))
    if _is_bucket(str(location)):
        return Status(0, 0, True)
    with file_system(str(location)) as files:
        known = files.stat(location)
    return Status(known.length, known.mtime_nsec, known.is_directory)


def exists(location: Location) -> bool:
    """TensorFlow's own answer is also no if S3 is down or refuses us. Only a read tells why."""
    if not is_uri(location):
        return Path(location).exists()
    with file_system(uri := str(location)) as files:
        if not _is_bucket(uri) and files.exists(uri):
            return True
        with _unless_absent(), files.GFile(f"{uri}/absent", "rb") as file:
            file.read(1)
        return _is_bucket(uri) or files.exists(uri)


def _is_bucket(uri: str) -> bool:
    return uri.count("/") == 2


def _unless_absent() -> AbstractContextManager[None]:
    import tensorflow as tf

    return suppress(tf.errors.NotFoundError)


def names(uri: str) -> list[str]:
    """What a folder holds, sorted. In an object store, an empty folder does not exist."""
    with file_system(uri) as files:
        found = None
        with _unless_absent():
            found = files.listdir(f"{uri}/")
        if found is None:
            found = files.listdir(f"{uri}/") if exists(uri) else ()
    return sorted({name.rstrip("/") for name in found} - {"", ".", ".."})


def download(uri: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_system(uri), path.open("wb") as file:
        # What GFile reads with, but GFile would send a request for every 512 KB.
        from tensorflow.python.lib.io._pywrap_file_io import BufferedInputStream

        size = status(uri).size
        stream = BufferedInputStream(uri, min(size + 1, _BLOCK))
        while file.tell() < size:
            if not file.write(stream.read(min(size - file.tell(), _BLOCK))):
                raise StoreError(f"{uri} ended early. Try again.")


def upload(path: Path, uri: str) -> None:
    """The file appears whole."""
    with file_system(uri) as files:
        if uri.startswith("file:"):  # Unlike an object, a file can be seen while it is written.
            files.makedirs(uri.rpartition("/")[0])
            files.copy(str(path), f"{uri}.draft", overwrite=True)
            files.rename(f"{uri}.draft", uri, overwrite=True)
        else:
            files.copy(str(path), uri, overwrite=True)


def remove(uri: str) -> None:
    with file_system(uri) as files, _unless_absent():
        files.remove(uri)


@contextmanager
def delivering(location: Location) -> Iterator[Path]:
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
