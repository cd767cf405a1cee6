"""This machine's copy of a root that is in an object store. All of its processes share it.

A reader downloads only the files that it asks for. A writer takes them all, and until it is done,
the mirror is an ordinary root that this machine's readers use as it stands.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from a2dcdr.copies import cache_folder, discard_unused_copies, exclusively, private, state_folder
from a2dcdr.embedding_store.bucket import Bucket, Index
from a2dcdr.embedding_store.database import copy_database
from a2dcdr.embedding_store.digest import sha256_of
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.forgotten import FORGOTTEN, Forgotten
from a2dcdr.embedding_store.recorded_file import RECORDED, RecordedFile
from a2dcdr.errors import StoreError, UserError

MANIFEST, HISTORIES = "manifest.json", "logged.sqlite"
TRAINING_STATE = "training.npz"

_UNSHARED = ("pipeline/", RECORDED, f"{HISTORIES}-")
_WRITTEN_FREELY = ("reports/", "tensorboard/")  # also without the lock, and in place
_SQLITE_HEADER = 100  # Its counters change even when no row does.


class _State(BaseModel):
    index: Index = Index()
    writable: bool = False
    hashes: dict[str, tuple[list[int], str]] = {}  # each with the signature that its file had


class Mirror:
    def __init__(self, uri: str) -> None:
        self.path, self._bucket = cache_folder("roots", uri), Bucket(uri)
        self._state_file, self._scratch = self.path / ".state.json", self.path / ".transfer"
        self._lasting = state_folder("recorded")

    @cached_property
    def recorded_file(self) -> Path:
        """This machine has the only copy, so it lies in the cache only if it has nowhere else."""
        with suppress(OSError):
            if os.access(private(self._lasting), os.W_OK):
                return self._lasting / f"{self.path.name}.sqlite"
        return self.path / RECORDED

    def fetch(self, *paths: Path, unless_within: float = 0) -> None:
        """Catches up with the store, and downloads these files and folders too.

        Training state is large, so it comes only if it is named itself.
        """
        named = {str(p.relative_to(self.path)) for p in paths if p.is_relative_to(self.path)}
        if paths and not named:  # They are an unpublished version's.
            return None
        folders = tuple(f"{name}/" for name in named)

        def wanted(name: str) -> bool:
            return name in named or (name.startswith(folders) and TRAINING_STATE not in name)

        checked = self.path / ".checked"
        if checked.exists() and 0 <= time.time() - checked.stat().st_mtime < unless_within:
            return None
        self.path.mkdir(exist_ok=True)
        with exclusively(self.path):
            if self._has_writer():
                return None
            with self._working() as state:
                index = self._bucket.newest(state.index)
                while True:
                    try:
                        self._pull(state, index, wanted)
                        return checked.touch()
                    except StoreError:  # A writer may have replaced the file meanwhile.
                        if index == (index := self._bucket.newest(index)):
                            raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The caller keeps this machine's other writers out."""
        discard_unused_copies()
        with (self.path / ".writer").open("w") as mark:
            with exclusively(self.path), self._working() as state:
                index = self._bucket.claim(state.index)
                try:
                    self._pull(state, index, lambda _: True)
                except StoreError:
                    self._bucket.confirm(index.claim)
                    raise
                fcntl.flock(mark, fcntl.LOCK_EX)
                state.writable = True
            try:
                yield
            except UserError:
                with suppress(StoreError):  # What was done stays done, as it would in a folder.
                    self.confirm()  # If another writer has begun, that is the likely cause.
                    self._bucket.collect(self.push())
                raise
            self._bucket.collect(self.push())

    def push(self, manifest: Path | None = None) -> Index:
        """Makes the store's root equal to the mirror in one step, with that manifest if given."""
        with self._working() as state:
            if not (state.writable and self._has_writer()):
                raise StoreError(f"{self._bucket.uri} can be changed only under its lock.")
            state.writable = False  # After a failure, there is no telling what the store has.
            paths, files = self._files() | ({MANIFEST: manifest} if manifest else {}), {}
            for name, path in paths.items():
                sha256, known = self._hash(state, name, path), state.index.files.get(name)
                if known is None or known.sha256 != sha256:
                    known = self._bucket.put(self._still(name, path), sha256, state.index.claim)
                files[name] = known
            if files != state.index.files:
                state.index = self._bucket.commit(state.index, files)
            state.writable = True
            return state.index

    def confirm(self) -> None:
        """Raises `Overtaken` if a writer on another machine has begun."""
        with self._working() as state:
            self._bucket.confirm(state.index.claim)

    def _pull(self, state: _State, index: Index, wanted: Callable[[str], bool]) -> None:
        """Also undoes what a writer left here without pushing it."""
        here, before = self._files(), state.index.files
        forgot = before.get(FORGOTTEN) != index.files.get(FORGOTTEN)
        current = {
            name
            for name, path in here.items()
            if name in index.files and self._hash(state, name, path) == index.files[name].sha256
        }
        # Servers have the histories open, so those are kept up to date rather than deleted.
        needed = {MANIFEST, FORGOTTEN, *here.keys() & {HISTORIES}, *filter(wanted, index.files)}
        for name in sorted(needed & index.files.keys() - current, key=MANIFEST.__eq__):
            self._download(state, name, index)
            current.add(name)
        for name in here.keys() - current:
            if forgot or name in before or not name.startswith(_WRITTEN_FREELY):
                _delete(self.path / name)
        for kind in ("dense", "versions", "tables", "spans"):
            for folder, _, _ in os.walk(self.path / kind, topdown=False):
                with suppress(OSError):  # It is not empty.
                    Path(folder).rmdir()
        self._keep_recorded(forgot)
        state.index, state.hashes = index, {name: state.hashes[name] for name in current}

    def _keep_recorded(self, forgot: bool) -> None:
        """Moves recorded events out of the cache, and erases those of forgotten users."""
        cached = self.path / RECORDED
        moving = cached.exists() and cached != self.recorded_file
        if not (moving or forgot):
            return
        with closing(RecordedFile(self.recorded_file)) as recorded:
            if moving:
                with closing(RecordedFile(cached)) as old:
                    for page in old.pages():
                        recorded.merge(page, lambda here, _: here)
            recorded.erase(Forgotten.of(self))
        if moving:
            _delete(cached)

    def _download(self, state: _State, name: str, index: Index) -> None:
        file, draft, path = index.files[name], self._scratch / "download", self.path / name
        self._bucket.get(file, draft)
        if _sha256(name, draft) != file.sha256:
            raise StoreError(f"{name} in {self._bucket.uri} is damaged (objects/{file.object}).")
        path.parent.mkdir(parents=True, exist_ok=True)
        if name == HISTORIES and path.exists():
            copy_database(draft, path)
        else:
            rename_durably(draft, path)
        state.hashes[name] = _signature(path, backdate=True), file.sha256

    def _hash(self, state: _State, name: str, path: Path) -> str:
        if name not in state.hashes or state.hashes[name][0] != _signature(path):
            signature = _signature(path, backdate=True)
            state.hashes[name] = signature, _sha256(name, self._still(name, path))
        return state.hashes[name][1]

    def _still(self, name: str, path: Path) -> Path:
        """The file, or a copy if it is one that changes in place.

        Closing a database that was opened as a plain file would drop this process's locks on it.
        """
        if name != HISTORIES and not name.startswith(_WRITTEN_FREELY):
            return path
        if not (copy := self._scratch / name).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            (copy_database if name == HISTORIES else shutil.copyfile)(path, copy)
        return copy

    def _files(self) -> dict[str, Path]:
        paths = {str(path.relative_to(self.path)): path for path in self.path.rglob("*")}
        return {
            name: path
            for name, path in sorted(paths.items())
            if not (name.startswith(_UNSHARED) or "/." in f"/{name}" or name.endswith(".draft"))
            and path.is_file()
        }

    def _has_writer(self) -> bool:
        with (self.path / ".writer").open("w") as mark:
            try:
                fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @contextmanager
    def _working(self) -> Iterator[_State]:
        try:
            state = _State.model_validate_json(self._state_file.read_bytes())
        except (FileNotFoundError, ValueError):  # It can all be found out again.
            state = _State()
        shutil.rmtree(self._scratch, ignore_errors=True)
        try:
            yield state
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            draft = self._state_file.with_suffix(".draft")
            draft.write_text(state.model_dump_json(), encoding="utf-8")
            draft.replace(self._state_file)


def _delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _signature(path: Path, backdate: bool = False) -> list[int]:
    """Changes with the file. Backdating makes a write within the clock's same tick show too."""
    signature = []
    for part in (path, Path(f"{path}-wal")):
        with suppress(FileNotFoundError):
            if backdate:
                os.utime(part, (time.time() - 2,) * 2)
            if (found := part.stat()).st_size:
                signature += [found.st_ino, found.st_size, found.st_mtime_ns]
    return signature


def _sha256(name: str, path: Path) -> str:
    return sha256_of(path, _SQLITE_HEADER if name == HISTORIES else 0)
