"""Finds the columns that are wanted among those that a file has."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from a2dcdr.errors import UserError
from a2dcdr.log_settings import Layout
from a2dcdr.object_store import Location

_SPELLINGS = {
    "user_id": ("user", "uid"),
    "item_id": ("item", "iid"),
    "timestamp": ("time", "ts", "datetime", "event_time"),
    "label": ("click", "clicked", "is_click", "is_clicked"),
}
_RATINGS = ("rating", "overall", "stars")
_EVENT_TYPES = ("event_type", "event", "behavior_type", "behavior", "behaviour", "action")
_LIKE_A_LABEL = re.compile("click|label|^target$|^y$")


def plain(name: str) -> str:
    """A name without what people vary freely, or the type that RecBole puts after it."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_\ufeff-]|:(token|float)(_seq)?$", "", name)


@dataclass(frozen=True)
class Wanted:
    """A column to look for. The first of its spellings wins over the others."""

    name: str
    spellings: Sequence[str]
    required: bool
    advice: str


def setting(name: str, domain: str | None) -> str:
    return f"--set {name}" if domain is None else f"--set domains.{domain}.{name}"


def wanted_feature(name: str, layout: Layout, domain: str | None) -> Wanted:
    chosen = layout.feature_columns.get(name, name)
    option = setting(f"feature_columns.{name}", domain)
    advice = f' Name its column with {option}=NAME, or "" if there is none.'
    return Wanted(name, [chosen] if chosen else [], bool(chosen), advice)


def wanted_column(name: str, layout: Layout, domain: str | None) -> Wanted:
    """One of an event's own columns."""
    advice = f" Name the right column with {setting(f'columns.{name}', domain)}=NAME."
    if name == "domain":
        advice += " For a file of one domain, write DOMAIN=FILE."
    chosen = getattr(layout.columns, name)
    if name == "weight" or (name == "label" and chosen == ""):
        return Wanted(name, [chosen] if chosen else [], bool(chosen), advice)
    if chosen:
        return Wanted(name, [chosen], True, advice)
    if name == "label" and layout.label_threshold is not None:
        return Wanted(name, [*_RATINGS, name], True, advice)
    if name == "label" and layout.positive_labels:
        return Wanted(name, [name, *_EVENT_TYPES], True, advice)
    return Wanted(name, [name, *_SPELLINGS.get(name, ())], name != "label", advice)


def match_header(
    path: Location, header: Sequence[str], wanted: Sequence[Wanted], domain: str | None
) -> dict[str, int | None]:
    """Where in the header each wanted column is, if it is there."""
    plains = [plain(column) for column in header]
    matched: dict[str, int | None] = {}
    for column in wanted:
        found = _find(header, plains, column.spellings)
        if len(found) > 1:
            first, second = (header[i] for i in found[:2])
            raise UserError(
                f"{path}: both {first} and {second} could be {column.name}.{column.advice}"
            )
        if column.required and not found:
            raise _missing(path, header, column, bool(matched), domain)
        # An event's type may say both which domain it is of and whether it is a positive.
        twins = [name for name, i in matched.items() if [i] == found]
        if twins and (twins[0], column.name) != ("domain", "label"):
            raise UserError(
                f"{path}: the column {header[found[0]]} is the {twins[0]}, "
                "and cannot be used twice."
            )
        matched[column.name] = found[0] if found else None
    if any(each.name == "label" and each.spellings for each in wanted) and matched["label"] is None:
        option = setting("columns.label", domain)
        for i, name in enumerate(header):
            if i not in matched.values() and _LIKE_A_LABEL.search(plains[i]):
                raise UserError(
                    f"{path} has no column called label. If it is {name}, add {option}={name}. "
                    f'If all rows are positives, add {option}=""'
                )
    return matched


def _find(header: Sequence[str], plains: Sequence[str], spellings: Sequence[str]) -> list[int]:
    exact = [i for i, name in enumerate(header) if name in spellings[:1]]
    for choices in (spellings[:1], spellings):
        keys = {plain(choice) for choice in choices}
        if found := exact or [i for i, name in enumerate(plains) if name in keys]:
            return found
    return []


def _missing(
    path: Location, header: Sequence[str], column: Wanted, others_found: bool, domain: str | None
) -> UserError:
    advice = column.advice
    if not others_found and any(re.fullmatch(r"[\d.]+", name) for name in header):
        advice = f" If it has no header, name its columns with {setting('header', domain)}=A,B,C."
    listed = ", ".join(header)[:300]
    return UserError(f"{path} has no column {column.spellings[0]}; it has {listed}.{advice}")
