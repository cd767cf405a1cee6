"""A request's texts, tidied as data_tools/cells.py tidies a log's, so that both find one row."""

import json
import math
import re
from collections.abc import Sequence

from a2dcdr.data_tools.cells import LIST_SEPARATOR, NO_NUMBER, PADDING
from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError

_BLANKS, _NO_BREAK_SPACE = b" \t", "\xa0".encode()  # the characters of `PADDING`
_NO_NUMBER = {text.encode() for text in NO_NUMBER}
_BRACKETED_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")


def trimmed(values: Sequence[bytes], joined: bytes) -> Sequence[bytes]:
    """Few values need it, and searching them `joined` end to end is far quicker than trimming."""
    if _NO_BREAK_SPACE[-1] in joined and _NO_BREAK_SPACE in joined:
        texts = (value.decode(errors="surrogateescape").strip(PADDING) for value in values)
        return [text.encode(errors="surrogateescape") for text in texts]
    if any(byte in joined for byte in _BLANKS):
        return [value.strip(_BLANKS) for value in values]
    return values


def respelled(domains: Array, known: Sequence[str]) -> Array:
    """Gives the names in the model's own letter case. Others stay as they are."""
    names = {name.lower(): name.encode() for name in known}
    for text in set(domains.tolist()).difference(names.values()):
        if name := names.get(text.decode(errors="replace").lower()):
            domains[domains == text] = name
    return domains


def number_text(name: str, text: bytes) -> bytes:
    if text.lower() in _NO_NUMBER:
        return b""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f'Expected a number or "" in each value of {name}.')
    return repr(number).encode()


def list_text(text: bytes, separator: str | None) -> bytes:
    """Splits as the reader splits a cell."""
    cell = text.decode(errors="surrogateescape")
    if LIST_SEPARATOR in cell:
        values = cell.split(LIST_SEPARATOR)
    elif cell.startswith("[") and cell.endswith("]"):
        values = _bracketed(cell)
    elif separator:
        values = cell.split(separator)
    else:
        values = re.split("[|,;]", cell)
    distinct = dict.fromkeys(filter(None, (value.strip(PADDING) for value in values)))
    return LIST_SEPARATOR.join(distinct).encode(errors="surrogateescape")


def _bracketed(cell: str) -> list[str]:
    """JSON, or a list as Python prints it."""
    try:
        values = [
            value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            for value in json.loads(cell)
            if value is not None
        ]
        "".join(values).encode()  # To the reader, an escape of half a character is not JSON.
        return values
    except (ValueError, RecursionError):
        return ["".join(groups) for groups in _BRACKETED_VALUE.findall(cell[1:-1])]
