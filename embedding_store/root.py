"""A root: the folder that holds one model's published versions. docs/formats.md lays it out."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a2dcdr.embedding_store.logged import LoggedHistories
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.segment import Link
from a2dcdr.embedding_store.table import Table
from a2dcdr.errors import StoreError, UserError
from a2dcdr.object_store import cache_folder, checked, discard_copies, file_system, is_uri

TABLES = ("rows", "counts", "items")


@dataclass(frozen=True)
class VersionFiles:
    """Where one version lies: the dense SavedModel, its own segments, and all else in `folder`."""

    number: int  # 0 until it is published
    dense: Path
    folder: Path
    segments: Path
    earlier: Path  # the segments of the root's versions

    @property
    def description(self) -> Path:
        return self.folder / "model.json"

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.json"

    @property
    def training_state(self) -> Path:
        return self.folder / "training.npz"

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
        return Table.open(self.segments / name, link, self.earlier)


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
        if is_uri(location):
            self.location = checked(str(location))
            self.path = cache_folder("roots", self.location)
        else:
            self.path = Path(location)
            self.location = str(self.path.resolve())
        self.artifacts = f"{self.location}/pipeline"
        self.histories = LoggedHistories(self.path / "logged.sqlite")
        self.manifest_file = self.path / "manifest.json"

    def manifest(self) -> Manifest:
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
                raise UserError(f"No version serves in {self.path} yet. Run a2dcdr promote.")
            raise UserError(f"{self.path} holds no model. Train one with a2dcdr run or a2dcdr fit.")
        return manifest.serving

    def version(self, number: int) -> VersionFiles:
        """A version that is published and still kept."""
        if number not in (available := self.manifest().available):
            kept = ", ".join(map(str, available)) or "none"
            raise UserError(f"{self.path} has no version {number}, or no longer; it has {kept}.")
        return self.place(number)

    def place(self, number: int) -> VersionFiles:
        folders = (self.path / name / str(number) for name in ("dense", "versions", "tables"))
        return VersionFiles(number, *folders, earlier=self.path / "tables")  # type: ignore[misc]

    def unpublished(self, folder: Path, dense: str = "dense") -> VersionFiles:
        """A version outside the root, whose tables build on the root's."""
        folders = (folder / dense, folder / "version", folder / "tables")
        return VersionFiles(0, *folders, earlier=self.path / "tables")

    def span(self, number: int) -> SpanFiles:
        return SpanFiles(self.path / "spans" / str(number))

    def report(self, span: int, suffix: str = ".html") -> Path:
        return self.path / "reports" / f"{span}{suffix}"

    def numbered(self, kind: str) -> list[int]:
        """The numbers of the folders of `dense`, `versions`, `tables` or `spans`."""
        return sorted(int(p.name) for p in self.path.glob(f"{kind}/*") if p.name.isdecimal())

    @contextmanager
    def lock(self, wait: bool = False) -> Iterator[None]:
        """Keeps other writers out. The system frees the lock if its process dies."""
        if self.path.is_file():
            raise UserError(f"The root must be a folder, but {self.path} is a file.")
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".a2dcdr-lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise UserError(f"Another run is writing to {self.path}. Let it finish.") from None
            yield

    def commit(self, manifest: Manifest) -> None:
        draft = self.manifest_file.with_suffix(".draft")
        draft.write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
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
        for folder in self.path.glob("pipeline/*/.system"):
            self.discard(folder.parent)
        if is_uri(self.location):
            with file_system(self.artifacts) as files:
                for name in files.listdir(self.artifacts) if files.exists(self.artifacts) else ():
                    component = f"{self.artifacts}/{name.rstrip('/')}"
                    if files.isdir(component):
                        files.rmtree(component)
            discard_copies(f"{self.artifacts}/")

    @property
    def _staging(self) -> Path:
        return self.path / ".a2dcdr-staging"


def rename_durably(source: Path, target: Path) -> None:
    for path in [*source.rglob("*"), source]:
        _sync(path)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
