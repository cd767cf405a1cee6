"""A root: the folder that holds one model's published versions. docs/formats.md lays it out."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a2dcdr.embedding_store.histories import Histories
from a2dcdr.errors import UserError

FORMAT = 1


@dataclass(frozen=True)
class VersionFiles:
    """Where one version lies: the dense SavedModel, and beside it all that belongs with it."""

    dense: Path
    folder: Path

    @property
    def description(self) -> Path:
        return self.folder / "model.json"

    @property
    def rows(self) -> Path:
        return self.folder / "rows"

    @property
    def counts(self) -> Path:
        return self.folder / "counts"

    @property
    def items(self) -> Path:
        return self.folder / "items"

    @property
    def catalogue(self) -> Path:
        return self.folder / "catalogue.parquet"

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.json"

    @property
    def training_state(self) -> Path:
        return self.folder / "training.npz"

    @classmethod
    def unpublished(cls, folder: Path) -> "VersionFiles":
        return cls(folder / "dense", folder / "version")


class Root:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.histories = Histories(self.path / "histories.sqlite")
        self._manifest = self.path / "manifest.json"

    def status(self) -> dict[str, Any]:
        """The manifest: `serving`, a version's number or None, and a summary of all `versions`."""
        if not self._manifest.exists():
            return {"format": FORMAT, "serving": None, "versions": []}
        try:
            manifest = json.loads(self._manifest.read_bytes())
        except ValueError as error:
            raise UserError(f"{self._manifest} is damaged: {error}.") from None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UserError(f"{self._manifest} was written by a newer a2dcdr or another program.")
        return manifest

    def serving(self) -> int:
        number = self.status()["serving"]
        if number is None:
            raise UserError(f"{self.path} holds no model. Train one with a2dcdr run or a2dcdr fit.")
        return number

    def version(self, number: int) -> VersionFiles:
        return VersionFiles(self.path / "dense" / str(number), self.path / "versions" / str(number))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other writers out. The system frees the lock if its process dies."""
        if self.path.is_file():
            raise UserError(f"The root must be a folder, but {self.path} is a file.")
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".a2dcdr-lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"Another run is writing to {self.path}. Let it finish.") from None
            yield

    def publish(self, model: VersionFiles, summary: dict[str, Any]) -> int:
        """Copies a model in as the next version and makes it the serving one. Needs the lock.

        Readers go by the manifest, which is replaced last, and TF Serving by folders with numbers
        for names, which appear whole. So an interrupted publish leaves the old version serving.
        """
        manifest = self.status()
        used = [int(path.name) for path in self.path.glob("versions/*") if path.name.isdecimal()]
        number = max(used, default=0) + 1
        target, staging = self.version(number), self.path / ".a2dcdr-staging"
        for source, place in [(model.folder, target.folder), (model.dense, target.dense)]:
            shutil.rmtree(staging, ignore_errors=True)
            shutil.copytree(source, staging)
            place.parent.mkdir(exist_ok=True)
            rename_durably(staging, place)
        manifest["serving"] = number
        manifest["versions"].append({"version": number, **summary})
        draft = self._manifest.with_suffix(".draft")
        draft.write_text(json.dumps(manifest, indent=2))
        rename_durably(draft, self._manifest)
        return number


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
