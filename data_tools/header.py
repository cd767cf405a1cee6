"""Finds the columns that are wanted among those that a file has."""

import re
from collections.abc import Sequence
from pathlib import Path

from a2dcdr.data_tools.schema import EVENT_COLUMNS
from a2dcdr.errors import UserError
from a2dcdr.log_settings import Columns

_LABEL_SPELLINGS = ("label", "click", "clicked", "is_click", "is_clicked")
_LIKE_A_LABEL = re.compile("click|label|^target$|^y$")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def column_advice(name: str) -> str:
    return f" Name the right column with --set columns.{name}=NAME."


def match_header(
    path: Path, header: Sequence[str], columns: Columns, features: Sequence[str]
) -> dict[str, str | None]:
    """The file's column for each event column, then each feature. Only the label may have none."""
    matched: dict[str, str | None] = {}
    for name in (*EVENT_COLUMNS, *features):
        chosen = getattr(columns, name) if name in EVENT_COLUMNS else name
        advice = column_advice(name) if name in EVENT_COLUMNS else ""
        guessing_label = name == "label" and chosen is None
        spellings = _LABEL_SPELLINGS if guessing_label else [chosen or name]
        found = [column for column in header if plain(column) in map(plain, spellings)]
        found = [spellings[0]] if spellings[0] in found else found
        if name == "label" and (chosen == "" or (guessing_label and not found)):
            matched[name] = None
        elif not found:
            listed = ", ".join(header)[:300]
            raise UserError(f"{path} has no column {spellings[0]}; it has {listed}.{advice}")
        elif len(found) > 1:
            raise UserError(f"{path}: both {found[0]} and {found[1]} could be {name}.{advice}")
        elif twins := [other for other, column in matched.items() if column == found[0]]:
            raise UserError(
                f"{path}: the column {found[0]} is the {twins[0]}, and cannot be used twice."
            )
        else:
            matched[name] = found[0]
    if matched["label"] is None and columns.label is None:
        for column in header:
            if column not in matched.values() and _LIKE_A_LABEL.search(plain(column)):
                raise UserError(
                    f"{path} has no column called label. If it is {column}, add --set "
                    f'columns.label={column}. If all rows are positives, add --set columns.label=""'
                )
    return matched
