"""An immutable table of rows under 64-bit keys, on disk as memory-mapped arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a2dcdr.errors import UserError


@dataclass(frozen=True)
class Table:
    """`values[i]` is the row of `keys[i]`. The keys are sorted and distinct."""

    keys: NDArray[np.int64]
    values: NDArray[Any]

    def find(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each key's position, and whether it is there. If not, the position is arbitrary."""
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return positions, self.keys[positions] == keys

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "keys.npy", self.keys)
        np.save(folder / "values.npy", self.values)

    @classmethod
    def open(cls, folder: Path) -> "Table":
        try:
            keys, values = (
                np.asarray(np.load(folder / name, mmap_mode="r"))
                for name in ("keys.npy", "values.npy")
            )
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"The table in {folder} is damaged: {error}.") from None
        if len(keys) != len(values):
            raise UserError(
                f"The table in {folder} is damaged: {len(keys):,} keys but {len(values):,} rows."
            )
        return cls(keys, values)
