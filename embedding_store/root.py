"""A root: the folder that holds one model's published versions. docs/formats.md lays it out."""

import fcntl
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from a2dcdr.copies import discard_copies
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.logged import LoggedHistories
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.mirror import HISTORIES, MANIFEST, TRAINING_STATE, Mirror
from a2dcdr.embedding_store.recorded_file import RECORDED
from a2dcdr.embedding_store.segment import Link
from a2dcdr.embedding_store.table import Fetch, Table, in_place
from a2dcdr.errors import StoreError, UserError
from a2dcdr.object_store import file_system, located, names, status

TABLES = ("rows", "counts", "items")
POLL_SECONDS = 5
_LOCK = ".a2dcdr-lock"


@dataclass(frozen=True)
class VersionFiles:
    """Where one version lies: the dense SavedModel, its own segments, and all else in `folder`."""

    number: int  # 0 until it is published
    dense: Path
    folder: Path
    segments: Path
    earlier: Path  # the segments of the root's versions
    fetch: Fetch = field(default=in_place, compare=False)

    @property
    def description(self) -> Path:
        return self.folder / "model.json"

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.json"

    @property
    def training_state(self) -> Path:
        self.fetch(self.folder / TRAINING_STATE)
        return self.folder / TRAINING_STATE

    @property
    def curves(self) -> Path:
        return self.folder / "curves.json"

    @property
    def stamp_file(self) -> Path:
        return self.folder / "stamp"

    @property
    def stamp(self) -> int:
        """A random number that the version's dense model, segments and new rows all carry."""
        try:
            return int(self.stamp_file.read_bytes())
        except (OSError, ValueError):
            raise StoreError(f"{self.stamp_file} is missing or damaged.") from None

    def table(self, name: str) -> Table:
        link = Link(version=self.number, stamp=self.stamp)
        return Table.open(self.segments / name, link, self.earlier, self.fetch)


@dataclass(frozen=True)
class SpanFiles:
    folder: Path

    @property
    def events(self) -> Path:
        return self.folder / "events.parquet"

    @property
    def fingerprints(self) -> Path:
        return self.folder / "fingerprints.npy"


class Root:
    """`location` is a folder or a URI. `path` is the folder, or a local mirror of the URI."""

    def __init__(self, location: str | Path) -> None:
        self._given = located(location)
        self._mirror = Mirror(self._given) if isinstance(self._given, str) else None
        self.path = self._mirror.path if self._mirror else Path(location)
        self.location = str(self._given if self._mirror else self.path.resolve())
        self.artifacts = f"{self.location}/pipeline"
        self.manifest_file = self.path / MANIFEST
        self._fetch: Fetch = self._mirror.fetch if self._mirror else in_place

    def __str__(self) -> str:
        return str(self._given)

    @cached_property
    def histories(self) -> LoggedHistories:
        self._fetch(self.path / HISTORIES)
        return LoggedHistories(self.path / HISTORIES)

    @property
    def recorded_file(self) -> Path:
        return self._mirror.recorded_file if self._mirror else self.path / RECORDED

    @property
    def identity(self) -> str:
        """Tells a root from its copies, under its lock. No copying tool can set a file's ctime."""
        place = self.location
        if not self._mirror:
            found = (self.path / _LOCK).stat()
            place += f" {found.st_ino} {found.st_ctime_ns}"
        return hashlib.sha256(place.encode(errors="surrogateescape")).hexdigest()[:16]

    @property
    def seat(self) -> tuple[str, int]:
        """Its location and its lock's inode. A rename, a mount or a restore keeps one of them."""
        return self.location, 0 if self._mirror else (self.path / _LOCK).stat().st_ino

    def poll(self) -> None:
        """Keeps a mirror's `manifest_file` and histories fresh. Stores charge for each request."""
        if self._mirror:
            self._mirror.fetch(unless_within=POLL_SECONDS)

    def manifest(self) -> Manifest:
        self._fetch()
        if not self.manifest_file.exists():
            return Manifest()
        try:
            return Manifest.model_validate_json(self.manifest_file.read_bytes())
        except ValueError:
            raise StoreError(
                f"{self.manifest_file} is damaged, or was written by a newer a2dcdr."
            ) from None

    def status(self) -> dict[str, Any]:
        """The manifest: `serving`, a version's number or None, and a summary of all `versions`."""
        return self.manifest().model_dump()

    def serving(self) -> int:
        manifest = self.manifest()
        if manifest.serving is None:
            if manifest.versions:
                raise UserError(f"No version serves in {self} yet. Run a2dcdr promote.")
            raise UserError(f"{self} holds no model. Train one with a2dcdr run or a2dcdr fit.")
        return manifest.serving

    def version(self, number: int) -> VersionFiles:
        """A version that is published and still kept."""
        if number not in (available := self.manifest().available):
            kept = ", ".join(map(str, available)) or "none"
            raise UserError(f"{self} has no version {number}, or no longer; it has {kept}.")
        files = self.place(number)
        self._fetch(files.folder, files.dense)
        return files

    def place(self, number: int) -> VersionFiles:
        dense, folder, segments = (
            self.path / kind / str(number) for kind in ("dense", "versions", "tables")
        )
        return VersionFiles(number, dense, folder, segments, self.path / "tables", self._fetch)

    def unpublished(self, folder: Path, dense: str = "dense") -> VersionFiles:
        """A version outside the root, whose tables build on the root's."""
        folders = (folder / dense, folder / "version", folder / "tables")
        return VersionFiles(0, *folders, earlier=self.path / "tables", fetch=self._fetch)

    def span(self, number: int) -> SpanFiles:
        self._fetch(folder := self.path / "spans" / str(number))
        return SpanFiles(folder)

    def report(self, span: int, suffix: str = ".html") -> Path:
        return self.path / "reports" / f"{span}{suffix}"

    def numbered(self, kind: str) -> list[int]:
        """The numbers of the folders of `dense`, `versions`, `tables` or `spans`."""
        return sorted(int(p.name) for p in self.path.glob(f"{kind}/*") if p.name.isdecimal())

    @contextmanager
    def lock(self, wait: bool = False) -> Iterator[None]:
        """Keeps this machine's other writers out. The system frees the lock if its process dies.

        At a URI, it also stops a writer on any other machine, and leaving it uploads what changed.
        """
        if self.path.is_file():
            raise UserError(f"The root must be a folder, but {self.path} is a file.")
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / _LOCK).open("a") as file:  # Truncating it would change `identity`.
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise UserError(f"Another run is writing to {self}. Let it finish.") from None
            with self._mirror.writing() if self._mirror else nullcontext():
                yield

    def share(self) -> None:
        """Lets the next writer see the files so far, on whichever machine it runs."""
        if self._mirror:
            self._mirror.push()
        self.confirm()

    def confirm(self) -> None:
        """Raises `Overtaken` if a writer on another machine has begun."""
        if self._mirror:
            self._mirror.confirm()

    def commit(self, manifest: Manifest) -> None:
        draft = self.manifest_file.with_suffix(".draft")
        draft.write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        if self._mirror:
            self._mirror.push(draft)
        rename_durably(draft, self.manifest_file)

    def bring_in(self, source: Path, place: Path) -> None:
        """Copies a folder so that it appears whole, as TF Serving needs it to."""
        self.discard(place)
        shutil.copytree(source, self._staging)
        place.parent.mkdir(exist_ok=True)
        rename_durably(self._staging, place)

    def discard(self, folder: Path) -> None:
        """Deletes a folder so that it vanishes whole."""
        shutil.rmtree(self._staging, ignore_errors=True)
        if folder.exists():
            folder.replace(self._staging)
            shutil.rmtree(self._staging)

    def discard_artifacts(self) -> None:
        """Deletes what TFX's components wrote, which holds copies of events. Its metadata stays."""
        for folder in self.path.glob("pipeline/attempt-*"):
            self.discard(folder)
        for folder in self.path.glob("pipeline/*/.system"):  # As format 1 laid them out.
            self.discard(folder.parent)
        if self._mirror:
            for name in names(self.artifacts):
                if status(component := f"{self.artifacts}/{name}").is_folder:
                    with file_system(component) as files:
                        files.rmtree(component)
            discard_copies("artifacts", f"{self.artifacts}/")

    @property
    def _staging(self) -> Path:
        return self.path / ".a2dcdr-staging"
