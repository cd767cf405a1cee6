"""A root in an object store, where nothing is renamed, overwritten or written conditionally.

Files are objects with fresh names, and the last index by name says which of them make up the root.
A writer begins with a claim that sorts after all before it, and its indexes sort with that claim.
It has committed if its claim is still the last one *after* it wrote the index: listings are
strongly consistent, so whoever claims later starts from that index. No clock is involved, and a
killed writer holds nothing up.
"""

import re
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from a2dcdr.errors import Overtaken, StoreError, UserError
from a2dcdr.object_store import download, exists, names, remove, upload

_CLAIM = re.compile(r"\d{10}-[0-9a-f]{16}")
# No part begins with a dot, so no path leads out of a mirror.
_Relative = Annotated[str, Field(pattern=r"^[^./][^/]*(/[^./][^/]*)*$")]


class File(BaseModel, frozen=True):
    object: _Relative
    sha256: str


class Index(BaseModel, frozen=True):
    format: Literal[1] = 1
    claim: str = ""
    step: int = 0
    files: Mapping[_Relative, File] = {}

    @property
    def name(self) -> str:
        return f"{self.claim}-{self.step:06}.json"


class Bucket:
    def __init__(self, uri: str) -> None:
        self.uri = uri

    def newest(self, known: Index) -> Index:
        listed = self._list("index")
        while True:
            try:
                return self._last_of(listed, known)
            except StoreError:  # A writer may have collected it since.
                if listed == (listed := self._list("index")):
                    raise

    def claim(self, known: Index) -> Index:
        """Takes the root over from any other writer, and gives the index to build on."""
        listed = self._list("index")
        self._last_of(listed, known)  # A root that we cannot read must be left to those who can.
        claim = f"{int(max(listed, default='0')[:10]) + 1:010}-{secrets.token_hex(8)}"
        self._write(claim, "")
        files = self._last_of(self.confirm(claim), known).files
        # This hides whatever index the writer before may still be sending.
        return self._commit(Index(claim=claim, files=files))

    def confirm(self, claim: str) -> list[str]:
        listed = self._list("index")
        if claim not in listed or not listed[-1].startswith(claim):
            raise Overtaken(
                f"Another command began to write to {self.uri}, so this one has stopped. "
                "Let it finish, see a2dcdr status, and run this one again if need be."
            )
        return listed

    def put(self, path: Path, sha256: str, claim: str) -> File:
        file = File(object=f"{claim}-{secrets.token_hex(8)}", sha256=sha256)
        upload(path, f"{self.uri}/objects/{file.object}")
        return file

    def get(self, file: File, path: Path) -> None:
        download(f"{self.uri}/objects/{file.object}", path)

    def commit(self, before: Index, files: Mapping[str, File]) -> Index:
        self.confirm(before.claim)
        return self._commit(Index(claim=before.claim, step=before.step + 1, files=files))

    def collect(self, index: Index) -> None:
        """Deletes all but a committed index's own objects, and those of later claims."""
        kept = {index.claim, index.name, *(file.object for file in index.files.values())}
        for folder in ("index", "objects"):
            for name in self._list(folder):
                if name not in kept and name[: len(index.claim)] <= index.claim:
                    remove(f"{self.uri}/{folder}/{name}")

    def _commit(self, index: Index) -> Index:
        self._write(index.name, index.model_dump_json())
        self.confirm(index.claim)
        return index

    def _last_of(self, listed: list[str], known: Index) -> Index:
        name = max((name for name in listed if name.endswith(".json")), default=None)
        if name is None:
            if exists(f"{self.uri}/manifest.json"):
                raise UserError(
                    f"{self.uri} holds a root that was made in a folder. Name it by a local path."
                )
            return Index()
        if name == known.name:
            return known
        with tempfile.NamedTemporaryFile() as copy:
            download(uri := f"{self.uri}/index/{name}", Path(copy.name))
            try:
                return Index.model_validate_json(copy.read())
            except ValueError:
                raise StoreError(f"{uri} is damaged, or was written by a newer a2dcdr.") from None

    def _write(self, name: str, text: str) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_text(text, encoding="utf-8")
            upload(Path(file.name), f"{self.uri}/index/{name}")

    def _list(self, folder: str) -> list[str]:
        return list(filter(_CLAIM.match, names(f"{self.uri}/{folder}")))
