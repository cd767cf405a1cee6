"""Opens a text file, compressed or not, and hands it out in blocks of whole lines."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from a2dcdr.errors import UserError

MAX_LINE = 2_000_000
BLOCK = 16_000_000


def open_bytes(path: Path) -> io.BufferedReader:
    packing = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix.lower())
    return io.BufferedReader(pa.input_stream(pa.OSFile(str(path)), compression=packing))


def blocks(path: Path, encoding: str | None, quotes: bool) -> Iterator[tuple[int, bytes]]:
    """Each block's first line number and its UTF-8, with line feeds for line ends.

    With `quotes`, a block does not end inside a quoted cell.
    """
    line = 1
    # Escaping the bytes that cannot be decoded lets us say on which line the first one is.
    with io.TextIOWrapper(open_bytes(path), encoding or "utf-8", "surrogateescape") as file:
        try:
            while text := file.read(BLOCK):
                text += file.readline(MAX_LINE + 1)
                if quotes and '"' in text and text.count('"') % 2:
                    text += _until_closed(file)
                if line == 1:
                    text = text.removeprefix("\ufeff")
                    if text.count("\0", 0, 100) > 5:  # UTF-16 that is also valid UTF-8.
                        raise _wrong_encoding(path, line, encoding)
                block = text.encode()
                _check_lengths(path, line, block)
                yield line, block
                line += block.count(b"\n")
        except UnicodeEncodeError as error:
            line += error.object.count("\n", 0, error.start)
            raise _wrong_encoding(path, line, encoding) from None
        except UnicodeError:
            raise _wrong_encoding(path, line, encoding) from None


def _until_closed(file: io.TextIOWrapper) -> str:
    """A lone quote, as in `12" vinyl`, is never closed: the search ends at the longest row."""
    lines, size = [], 0
    while size < MAX_LINE and (line := file.readline(MAX_LINE + 1)):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _check_lengths(path: Path, line: int, block: bytes) -> None:
    start = 0
    while len(block) - start > MAX_LINE:
        end = block.rfind(b"\n", start, start + MAX_LINE + 1)
        if end < 0:
            line += block.count(b"\n", 0, start)
            raise UserError(
                f"{path}, line {line:,}: a line may have up to {MAX_LINE // 10**6} MB, and this "
                "one has more. A log has one event on each line."
            )
        start = end + 1


def _wrong_encoding(path: Path, line: int, encoding: str | None) -> UserError:
    return UserError(
        f"{path}, line {line:,}: this is not {encoding or 'UTF-8'} text. Save it as CSV UTF-8, "
        "or name its encoding, as in --set encoding=cp1252 or --set encoding=utf-16."
    )
