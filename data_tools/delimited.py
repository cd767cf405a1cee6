"""CSV, TSV and their kin."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from a2dcdr.data_tools.header import plain
from a2dcdr.data_tools.pieces import MAX_COLUMNS, Sifted, TextPiece, file_literal, literal
from a2dcdr.data_tools.text_files import MAX_LINE, blocks
from a2dcdr.errors import UserError

_MAX_TITLE_LINES = 20
# MovieLens separates by "::". The csv module takes one character, so this one stands in for it.
_DOUBLE_COLON = "\x1e"
_DELIMITERS = (",", "\t", ";", "|", _DOUBLE_COLON)


def delimited_pieces(
    path: Path, encoding: str | None, names: Sequence[str], wanted: Collection[str], scratch: Path
) -> Iterator["_Rows"]:
    """`names` are the columns of a file that has no header. `wanted` ones tell it from a title."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    header: list[str] = []
    for line, block in blocks(path, encoding, quotes=True):
        if not header:
            if not block.strip():
                continue
            start = block.rfind(b"\n", 0, len(block) - len(block.lstrip())) + 1
            line, block = line + block.count(b"\n", 0, start), block[start:]
            top = [each.decode() + "\n" for each in block.split(b"\n", 50)[:50]]
            delimiter, header, skipped = _dialect(path, top, names, wanted)
            line, block = line + skipped, b"".join(block.split(b"\n", skipped)[skipped:])
        if delimiter == _DOUBLE_COLON:
            block = block.replace(b"::", _DOUBLE_COLON.encode())
        yield _Rows(block, line, header, delimiter, scratch)


def _dialect(
    path: Path, top: list[str], names: Sequence[str], wanted: Collection[str]
) -> tuple[str, list[str], int]:
    """The delimiter, the columns' names, and the number of lines before the data."""
    options = []
    for start in [i for i, line in enumerate(top) if line.strip()][: _MAX_TITLE_LINES + 1]:
        for delimiter in _DELIMITERS:
            lines = top[start:]
            if delimiter == _DOUBLE_COLON:
                lines = [line.replace("::", delimiter) for line in lines]
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(reader)[: MAX_COLUMNS + 1]]
                options.append((delimiter, cells, start + reader.line_num))
    if not options:
        raise UserError(f"{path} does not start with a header.")
    if names:
        fitting = [delimiter for delimiter, cells, _ in options if len(cells) == len(names)]
        widest = max(options, key=lambda option: len(option[1]))[0]
        return max(fitting or [widest], key=fitting.count), list(names), 0

    def known(cells: list[str]) -> int:
        return len({plain(cell) for cell in cells}.intersection(wanted))

    best = max(options, key=lambda option: (known(option[1]), -option[2], len(option[1])))
    if len(best[1]) > MAX_COLUMNS:
        raise UserError(f"{path} has more than the {MAX_COLUMNS:,} columns that a log may have.")
    return best


class _Rows(TextPiece):
    def __init__(
        self, block: bytes, line: int, header: list[str], delimiter: str, scratch: Path
    ) -> None:
        self.header = header
        self._block, self._line, self._delimiter, self._scratch = block, line, delimiter, scratch
        # DuckDB would keep the quotes of an indented cell, and lose what follows an unclosed one.
        self.tidy = b'"' not in block or not (b'  "' in block or block.count(b'"') % 2)
        scratch.write_bytes(block)

    def select(self, columns: Collection[int], lists: Collection[int]) -> str:
        types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.header)))
        # The parallel reader must guess where rows begin, and gives up on long ones.
        return f"""FROM read_csv({file_literal(self._scratch)}, columns = {{{types}}},
            auto_detect = false, header = false, delim = {literal(self._delimiter)}, quote = '"',
            escape = '"', comment = '', new_line = '\\n', max_line_size = {2 * MAX_LINE},
            parallel = false, hive_partitioning = false)"""

    def sift(self, first_row: int) -> Sifted:
        sifted, width = Sifted(first_row), len(self.header)
        named = max((i + 1 for i, name in enumerate(self.header) if name), default=0)
        first_name = plain(self.header[0])
        out = io.StringIO()
        writer = csv.writer(out, delimiter=self._delimiter, lineterminator="\n")
        for offset, text, cells in self._records():
            line = self._line + offset
            if cells is None:
                sifted.refuse(line, text, "a quote is opened and not closed.")
            elif not "".join(cells).strip():
                continue
            elif len(cells) < named or "".join(cells[width:]).strip():
                sifted.refuse(line, text, f"expected {width} cells, got {len(cells)}.")
            elif not (cells[0][-1:].isdigit() or plain(cells[0]) != first_name) and all(
                plain(cell) == plain(name) for cell, name in zip(cells, self.header, strict=False)
            ):
                continue  # Files that were joined end to end repeat their header.
            else:
                sifted.keep(line, text)
                writer.writerow(cells if len(cells) == width else (cells + [""] * width)[:width])
        self._scratch.write_bytes(out.getvalue().encode())
        return sifted

    def _records(self) -> Iterator[tuple[int, str, list[str] | None]]:
        """Each record's line offset, text and cells. A broken quote spoils its own line alone."""
        lines = self._block.decode().split("\n")
        at = 0
        while at < len(lines):
            cells: list[str] | None
            cells, count = lines[at].split(self._delimiter), 1
            if '"' in lines[at]:
                cells, count = self._quoted(lines, at)
            yield at, "\n".join(lines[at : at + count]).replace(_DOUBLE_COLON, "::"), cells
            at += count

    def _quoted(self, lines: list[str], at: int) -> tuple[list[str] | None, int]:
        rest = (lines[i] + "\n" for i in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            return next(reader), reader.line_num
        if lines[at].count('"') % 2 == 0:  # Text or spaces follow a closing quote.
            line = [lines[at]]
            return next(csv.reader(line, delimiter=self._delimiter, skipinitialspace=True)), 1
        # Files with tabs are mostly written without any quoting.
        return (lines[at].split("\t") if self._delimiter == "\t" else None), 1
