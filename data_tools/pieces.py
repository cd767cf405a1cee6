"""What every file format is turned into: pieces that DuckDB can select text columns from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from a2dcdr.data_tools.bad_rows import BadRow

MAX_COLUMNS = 10_000


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve())))  # DuckDB would glob it.


@dataclass
class Sifted:
    """The number, line and text of each row that a piece kept, and the rows that it could not."""

    first_row: int
    kept: list[tuple[int, int | None, str]] = field(default_factory=list)
    malformed: list[BadRow] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.kept) + len(self.malformed)

    def keep(self, line: int | None, text: str) -> None:
        self.kept.append((self.first_row + len(self), line, text))

    def refuse(self, line: int | None, text: str, problem: str) -> None:
        self.malformed.append(BadRow(self.first_row + len(self), line, problem, text))


class Piece(ABC):
    """Some of a file's rows. In a `sparse` format, a column without values is not there at all."""

    header: list[str]
    sparse = False

    @abstractmethod
    def select(self, columns: Collection[int], lists: Collection[int]) -> str:
        """SQL that gives these columns of the header as text, named c0, c1 and so on."""


class TextPiece(Piece):
    """DuckDB reads tidy text fast, but cannot say exactly which line a row came from.

    So a piece in which anything is amiss is sifted row by row, and then selected from again.
    """

    tidy = True

    @abstractmethod
    def sift(self, first_row: int) -> Sifted:
        """Leaves only well-formed rows to select from."""


class ParquetFile(Piece):
    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        self._table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        self.header = database.sql(f"FROM {self._table}").columns

    def select(self, columns: Collection[int], lists: Collection[int]) -> str:
        cells = []
        for i in columns:
            cell = quoted(self.header[i])
            text = f"to_json({cell})->>'$'" if i in lists else f"{cell}::VARCHAR"
            cells.append(f"{text} AS c{i}")
        return f"SELECT {', '.join(cells)} FROM {self._table}"
