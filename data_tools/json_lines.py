"""JSON Lines: an object on each line, whose keys are the columns."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import duckdb

from a2dcdr.data_tools.pieces import MAX_COLUMNS, Sifted, TextPiece, file_literal, literal, quoted
from a2dcdr.errors import UserError


def json_pieces(
    path: Path,
    blocks: Iterable[tuple[int | None, bytes]],
    database: duckdb.DuckDBPyConnection,
    scratch: Path,
) -> Iterator["_Objects"]:
    keys: dict[str, None] = {}
    for line, block in blocks:
        if not block.strip():
            continue
        scratch.write_bytes(block)
        found = database.sql(
            f"""SELECT DISTINCT unnest(json_keys(json)) AS key FROM read_ndjson_objects(
            {file_literal(scratch)}, ignore_errors = true, hive_partitioning = false) ORDER BY 1"""
        )
        keys |= dict.fromkeys(key for (key,) in found.fetchall())
        if len(keys) > MAX_COLUMNS:
            raise UserError(f"{path} has more than the {MAX_COLUMNS:,} keys that a log may have.")
        if not keys:
            raise UserError(
                f"{path}, line 1: expected JSON Lines, with one whole object on each line. "
                f"Convert an array with: jq -c '.[]'"
            )
        yield _Objects(block, line, list(keys), scratch)


class _Objects(TextPiece):
    sparse = True

    def __init__(self, block: bytes, line: int | None, keys: list[str], scratch: Path) -> None:
        self.header = keys
        self._block, self._line, self._scratch = block, line, scratch

    def select(self, columns: Collection[int], lists: Collection[int]) -> str:
        types = ", ".join(f"{literal(self.header[i])}: 'VARCHAR'" for i in columns)
        cells = ", ".join(f"{quoted(self.header[i])} AS c{i}" for i in columns)
        return f"""SELECT {cells} FROM read_json({file_literal(self._scratch)},
            format = 'newline_delimited', records = true, columns = {{{types}}},
            hive_partitioning = false)"""

    def sift(self, first_row: int) -> Sifted:
        sifted, kept = Sifted(first_row), []
        for offset, text in enumerate(self._block.decode().split("\n")):
            line = self._line and self._line + offset
            if not text.strip():
                continue
            try:
                value = json.loads(text.removeprefix("\ufeff"))
                tidied = json.dumps(value, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                value = None
            if isinstance(value, dict):
                sifted.keep(line, text)
                kept.append(tidied)
            else:
                sifted.refuse(line, text, "expected one whole JSON object on the line.")
        self._scratch.write_bytes(b"\n".join(kept))
        return sifted
