"""Counts and saves the rows that the user allows to be left out."""

import csv
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from a2dcdr.errors import UserError
from a2dcdr.object_store import Location

logger = logging.getLogger(__name__)

# So many bad rows, if they are most of those so far, mean a wrong setting. The rest can wait.
_HOPELESS = 100_000
# A spreadsheet may also split a line at a semicolon, a tab or a line end, whatever the quotes say.
_FORMULA = re.compile(r"""((?:^|[;\t\r\n])[ "]*)(?=[-+=@])""")


@dataclass(frozen=True)
class BadRow:
    """`row` counts a file's rows of data from 1. Only text files have a `line`."""

    row: int
    line: int | None
    problem: str
    text: str

    def describe(self, path: Location) -> str:
        line = f"line {self.line:,}, " if self.line else ""
        return f"{path}, {line}data row {self.row:,}: {self.problem}"


class BadRows:
    """The rows that readings left out. A row counts once, however often its file is read.

    The file at `path` is written when the first bad row is met, and replaces an earlier one.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._rows: dict[Location, set[int]] = {}
        self._ignored: dict[Location, int] = {}
        self._first = ""

    @property
    def count(self) -> int:
        return sum(map(len, self._rows.values()))

    @property
    def ignored(self) -> int:
        """The rows of `ignored_domains`. They are counted, but not saved."""
        return sum(self._ignored.values())

    def add(self, log: Location, rows: Sequence[BadRow]) -> None:
        seen = self._rows.setdefault(log, set())
        rows = [row for row in rows if row.row not in seen]
        if not rows:
            return
        if self.path:
            self._save(self.path, log, rows)
        self._first = self._first or rows[0].describe(log)
        seen.update(row.row for row in rows)

    def ignore(self, log: Location, count: int) -> None:
        self._ignored[log] = count

    def report(self) -> None:
        if self.ignored:
            logger.info("Rows of ignored domains left out: %s.", f"{self.ignored:,}")
        if self.count:
            saved = f", saved in {self.path}" if self.path else ""
            count = f"{self.count:,}"
            logger.warning("Bad rows left out: %s%s. The first: %s", count, saved, self._first)

    def _save(self, path: Path, log: Location, rows: Sequence[BadRow]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The byte-order mark is what makes Excel read UTF-8.
        mode = "a" if self._first else "w"
        with path.open(mode, encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            if not self._first:
                writer.writerow(["file", "line", "data_row", "problem", "text"])
            for row in rows:
                cells = [str(log), str(row.line or ""), str(row.row), row.problem, row.text]
                writer.writerow([_FORMULA.sub(r"\1'", cell) for cell in cells])


class Allowance:
    """Holds one reading of one file to `max_bad_share`."""

    def __init__(self, path: Location, share: float, bad_rows: BadRows | None) -> None:
        self._path, self._share, self._bad_rows = path, share, bad_rows
        self._count = self._total = 0
        self._first = ""

    def spend(self, rows: Sequence[BadRow], others: int) -> None:
        """Takes the next bad rows, and the number of other rows that came with them."""
        self._total += len(rows) + others
        if not rows:
            return
        self._first = self._first or min(rows, key=lambda row: row.row).describe(self._path)
        if not self._share:
            raise UserError(f"{self._first}\nTo leave bad rows out, add --set max_bad_share=0.01.")
        self._count += len(rows)
        if self._count > max(_HOPELESS, self._total / 2):
            self.settle()
        if self._bad_rows:
            self._bad_rows.add(self._path, sorted(rows, key=lambda row: row.row))

    def settle(self) -> None:
        if self._count and self._count / self._total > self._share:
            raise UserError(
                f"{self._path}: {self._count:,} of {self._total:,} rows are bad, more than "
                f"max_bad_share={self._share:g} allows. The first: {self._first}"
            )
