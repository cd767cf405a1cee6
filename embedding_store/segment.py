"""A segment: immutable columns under sorted 64-bit keys, memory-mapped from one folder."""

import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from a2dcdr.errors import StoreError

Array = NDArray[Any]
NO_KEYS = np.zeros(0, np.int64)
_TEXT = "text"


class Link(BaseModel, frozen=True):
    """Names a segment. The stamp is random, so no other version's segment can pass for it."""

    version: int
    stamp: int


class Header(BaseModel, frozen=True):
    format: Literal[2] = 2
    stamp: int
    after: Link | None  # the segment that this one changes
    size: int  # of the whole table, with this segment applied
    files: dict[str, tuple[str, tuple[int, ...]]]  # each file's type and shape


@dataclass(frozen=True)
class Texts:
    """A column of byte strings, which takes no more room than they do."""

    array: pa.LargeBinaryArray

    def take(self, positions: Array, axis: int) -> Array:
        return self.array.take(positions).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Segment:
    """Entries that were added or changed, and the keys that were `removed`. Both are sorted."""

    keys: Array
    columns: Mapping[str, Array | Texts]
    removed: Array = field(default_factory=lambda: NO_KEYS)
    link: Link | None = None

    def __len__(self) -> int:
        return len(self.keys) + len(self.removed)


def read_header(folder: Path) -> Header:
    try:
        return Header.model_validate_json((folder / "segment.json").read_bytes())
    except (OSError, ValueError):
        raise StoreError(f"The table in {folder} is missing or damaged.") from None


def open_segment(folder: Path, header: Header, link: Link) -> Segment:
    if header.stamp != link.stamp:
        raise StoreError(f"The table in {folder} is damaged: it belongs to another version.")
    arrays = {name: _map(folder / f"{name}.bin", *layout) for name, layout in header.files.items()}
    columns: dict[str, Array | Texts] = {}
    for name in arrays.keys() - {"keys", "removed"}:
        if f"{name}.{_TEXT}" in arrays:
            buffers = [None, *map(pa.py_buffer, (arrays[name], arrays[f"{name}.{_TEXT}"]))]
            columns[name] = Texts(
                pa.Array.from_buffers(pa.large_binary(), len(arrays["keys"]), buffers)
            )
        elif not name.endswith(f".{_TEXT}"):
            columns[name] = arrays[name]
    return Segment(arrays["keys"], columns, arrays["removed"], link)


def write_segment(
    folder: Path, pieces: Iterable[Mapping[str, Array]], stamp: int, after: Link | None, size: int
) -> None:
    """Takes at least one piece: `keys`, `removed` and the columns, in the order of the keys."""
    folder.mkdir(parents=True)
    layouts: dict[str, tuple[str, tuple[int, ...]]] = {}
    with ExitStack() as stack:
        files = {}

        def append(name: str, values: Array) -> None:
            if name not in files:
                files[name] = stack.enter_context((folder / f"{name}.bin").open("wb"))
            before = layouts[name][1][0] if name in layouts else 0
            layouts[name] = (values.dtype.str, (before + len(values), *values.shape[1:]))
            files[name].write(np.ascontiguousarray(values).data)

        for piece in pieces:
            for name, values in piece.items():
                if values.dtype != object:
                    append(name, values)
                    continue
                text = f"{name}.{_TEXT}"
                if name not in files:
                    append(name, np.zeros(1, np.int64))
                    append(text, np.zeros(0, np.uint8))
                lengths = np.fromiter(map(len, values), np.int64, len(values))
                append(name, layouts[text][1][0] + np.cumsum(lengths))
                append(text, np.frombuffer(b"".join(values), np.uint8))
    header = Header(stamp=stamp, after=after, size=size, files=layouts)
    (folder / "segment.json").write_text(header.model_dump_json())


def _map(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if not path.is_file() or path.stat().st_size != expected:
        raise StoreError(f"The table in {path.parent} is damaged: {path.name} is not whole.")
    return (
        np.asarray(np.memmap(path, dtype, "r", shape=shape)) if expected else np.zeros(shape, dtype)
    )
