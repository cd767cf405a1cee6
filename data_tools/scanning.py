"""Runs a file of any format through its query, piece by piece."""

import csv
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.copies import fetched
from a2dcdr.data_tools.bad_rows import BadRow
from a2dcdr.data_tools.cells import MACROS
from a2dcdr.data_tools.delimited import delimited_pieces
from a2dcdr.data_tools.header import plain
from a2dcdr.data_tools.json_lines import json_pieces
from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.pieces import ParquetFile, Piece, Sifted, TextPiece
from a2dcdr.data_tools.query import Query, Rule
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.sources import kind_of
from a2dcdr.data_tools.text_files import blocks
from a2dcdr.errors import UserError
from a2dcdr.object_store import Location

logger = logging.getLogger(__name__)

_BATCH_ROWS = 250_000
_MOST_TYPES = 1000


@dataclass
class Batch:
    """Converted rows, good and bad, and the means to say where each came from."""

    query: Query
    table: pa.Table
    first_row: int
    piece: Piece
    sifted: Sifted | None = None
    values: pa.Table = field(init=False)
    faulty: Array = field(init=False)

    def __post_init__(self) -> None:
        names = self.query.names
        self.values = self.table.select(range(len(names))).rename_columns(names)
        self.faulty = self._ours(-3).is_valid().to_numpy(zero_copy_only=False)

    @property
    def malformed(self) -> list[BadRow]:
        return self.sifted.malformed if self.sifted else []

    def event_types(self, domain: str) -> list[str]:
        """The distinct values that `positive_labels` were looked for among, without any `.0`."""
        if "event_type" not in self.table.column_names:
            return []
        own = pc.equal(pc.utf8_lower(self.values["domain"]), domain.lower())
        found = self.table["event_type"].filter(own).unique()[:_MOST_TYPES].to_pylist()
        return [re.sub(r"^(\d+)\.0$", r"\1", text).lower() for text in found if text]

    def faults(self, rows: Array) -> list[BadRow]:
        """Describes these of the faulty rows. In Parquet, one of empty cells alone is no row."""
        faults, gots, cells = (self._ours(i).take(rows).to_pylist() for i in (-3, -2, -1))
        blank = {"", self.query.default_domain}
        return [
            self.bad_row(row, self.query.problem(fault, got), text)
            for row, fault, got, text in zip(rows.tolist(), faults, gots, cells, strict=True)
            if isinstance(self.piece, TextPiece) or text.strip(",") not in blank
        ]

    def bad_row(self, index: int, problem: str, text: str = "") -> BadRow:
        if isinstance(self.piece, TextPiece):
            self.sifted = self.sifted or self.piece.sift(self.first_row)
            row, line, text = self.sifted.kept[index]
            return BadRow(row, line, problem, text)
        return BadRow(self.first_row + index, None, problem, text or self._as_text(index))

    def _ours(self, place: int) -> pa.Array:
        return self.table.column(self.table.num_columns + place).combine_chunks()

    def _as_text(self, index: int) -> str:
        row = self.values.slice(index, 1).to_pylist()[0]
        return ",".join(str(value) for name, value in row.items() if not name.endswith("_hash"))


def scan(
    path: Location,
    header: Sequence[str],
    rules: Sequence[Rule],
    log_format: LogFormat,
    hashes: Mapping[str, Sequence[str]],
) -> Iterator[Batch]:
    """`hashes` names further columns, and the wanted ones that each is the hash of."""
    row, query, local = 1, None, fetched(path, "logs")
    engine = _engine(os.getpid())
    with engine.cursor() as database, tempfile.TemporaryDirectory(prefix="a2dcdr-") as folder:
        try:
            for piece in _pieces(local, header, rules, database, Path(folder, "piece")):
                query = Query(path, piece, rules, log_format, hashes)
                for batch in _batches(database, query, piece, row):
                    row += len(batch.table) + len(batch.malformed)
                    yield batch
        except (duckdb.Error, csv.Error, OSError, pa.ArrowException) as error:
            cause = _cause(str(error).replace(str(local), str(path)))
            raise UserError(f"{path} cannot be read: {cause}") from None
        except UserError as error:
            raise UserError(str(error).replace(str(local), str(path))) from None
    if query:
        required = {each.name: each for rule in rules for each in rule.wanted if each.required}
        for name in required.keys() - query.found if piece.sparse else ():
            warn_once(f"{path} has no values of {name}.{required[name].advice}")


@cache
def _engine(process: int) -> duckdb.DuckDBPyConnection:
    """Starting one takes longer than reading a small file, and a folder may hold thousands.

    A forked process needs its own, since the threads of its parent's do not come with it.
    """
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_file_cache = false")
    database.execute(MACROS)
    return database


@cache
def warn_once(message: str) -> None:
    logger.warning("%s", message)


def _pieces(
    path: Path,
    header: Sequence[str],
    rules: Sequence[Rule],
    database: duckdb.DuckDBPyConnection,
    scratch: Path,
) -> Iterator[Piece]:
    database.execute("SET enable_progress_bar = false")
    kind, encoding = kind_of(path), rules[-1].layout.encoding
    if kind == "parquet":
        return iter([ParquetFile(path, database)])
    if kind == "json":
        return json_pieces(path, blocks(path, encoding, quotes=False), database, scratch)
    if kind == "tfrecord":
        from a2dcdr.data_tools.tfrecords import example_blocks

        return json_pieces(path, example_blocks(path), database, scratch)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
        raise UserError(f"{path} is a workbook or an archive. Save its table as CSV UTF-8.")
    # A label's names, such as "click", are common values too, and a row would pass for the header.
    columns = [each for rule in rules for each in rule.wanted if each.name != "label"]
    wanted = {plain(name) for each in columns for name in each.spellings}
    return delimited_pieces(path, encoding, header, wanted, scratch)


def _batches(
    database: duckdb.DuckDBPyConnection, query: Query, piece: Piece, row: int
) -> Iterator[Batch]:
    if not isinstance(piece, TextPiece):
        for part in database.sql(query.sql).to_arrow_reader(_BATCH_ROWS):
            yield Batch(query, pa.Table.from_batches([part]), row, piece)
            row += len(part)
        return
    batch = None
    if piece.tidy:
        with suppress(duckdb.InvalidInputException):
            batch = Batch(query, database.sql(query.sql).to_arrow_table(), row, piece)
    if batch is None or np.any(batch.faulty):
        sifted = piece.sift(row)
        batch = Batch(query, database.sql(query.sql).to_arrow_table(), row, piece, sifted)
    yield batch


def _cause(error: str) -> str:
    """A library's account of a fault, without its advice on options that our users cannot set."""
    account = re.split(r"\n\s*\n|\nPossible", error)[0]
    return " ".join(line.strip()[:160] for line in account.splitlines()[:4])
