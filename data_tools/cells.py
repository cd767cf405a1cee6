"""The SQL that turns a cell's text into its value, or into NULL if it has none."""

from dataclasses import dataclass

from a2dcdr.data_tools.header import setting
from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.pieces import literal
from a2dcdr.data_tools.time_cells import time_sql
from a2dcdr.log_settings import Layout

MAX_VALUE_BYTES = 1024
NUMBER = r"^[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?$"
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
PADDING = " \t\xa0"
LIST_SEPARATOR = "\x1f"

MACROS = rf"""
-- Trimming is slow, and few cells need it.
CREATE MACRO tidy(text) AS CASE WHEN text IS NULL THEN ''
    WHEN unicode(text) IN (9, 32, 160) OR suffix(text, ' ') OR suffix(text, chr(9))
        OR suffix(text, chr(160)) THEN trim(text, '{PADDING}')
    ELSE text END;
CREATE MACRO to_label(text) AS CASE WHEN text = '0' THEN 0 WHEN text = '1' THEN 1
    WHEN regexp_full_match(text, '1[.,]00?|true|yes', 'i') THEN 1
    WHEN regexp_full_match(text, '0[.,]00?|false|no', 'i') THEN 0 END;
CREATE MACRO to_number(text) AS CASE
    WHEN regexp_matches(text, '{NUMBER}') THEN text
    WHEN lower(text) IN {NO_NUMBER} THEN ''
    -- A decimal comma, unless it could be a thousands separator.
    WHEN regexp_full_match(text, '-?\d{{1,30}},\d{{1,30}}')
        AND NOT regexp_full_match(text, '-?[1-9]\d?\d?,\d\d\d') THEN replace(text, ',', '.') END;
CREATE MACRO is_scientific(text) AS CASE WHEN contains(text, '+')
    THEN regexp_full_match(text, '\d([.,]\d+)?[eE]\+\d\d') ELSE false END;
CREATE MACRO without_repeats(parts) AS array_to_string(
    list_filter(parts, lambda part, i: part <> '' AND list_position(parts, part) = i), chr(31));
"""


@dataclass(frozen=True)
class Cell:
    """SQL for a cell's value and for whether it is bad, and what to say if it is."""

    value: str
    bad: str
    expected: str
    advice: str = ""

    def problem(self, got: str) -> str:
        shown = got if got.isprintable() else repr(got)[1:-1]
        return f'expected {self.expected}, got "{shown}".{self.advice}'


def cell(
    name: str,
    text: str,
    value: str,
    column: str,
    layout: Layout,
    log_format: LogFormat,
    domain: str | None,
) -> Cell:
    """The rule for the event column or feature `name`, which the file calls `column`."""
    missing = f"{value} IS NULL"
    if name == "label":
        return _label(text, f"{missing} AND {text} <> ''", layout, domain)
    if name == "timestamp":
        sql, expected = time_sql(text, layout)
        advice = (
            f" Say how times are written with {setting('time_format', domain)}=day-first, "
            "month-first, spreadsheet or a pattern."
        )
        return Cell(sql, f"{missing} OR {value} NOT BETWEEN 0 AND 1e13", expected, advice)
    if name == "weight" and name not in log_format.features:
        sql = f"CASE WHEN {text} = '' THEN 1 ELSE TRY_CAST(to_number({text}) AS FLOAT) END::FLOAT"
        bad = f"{missing} OR {value} <= 0 OR isinf({value})"
        return Cell(sql, bad, "a weight above 0")
    if name in log_format.numeric:
        advice = f" If it holds categories, train with --set categorical_features={name}."
        return Cell(f"to_number({text})", missing, f"a number in {name}", advice)
    too_long = f"strlen({value}) > {MAX_VALUE_BYTES}"
    if name in log_format.settings.list_features:
        expected = f"a list of up to {MAX_VALUE_BYTES} bytes in {name}"
        return Cell(_list(text, column, layout), f"{missing} OR {too_long}", expected)
    if name not in ("user_id", "item_id", "domain"):
        return Cell(text, too_long, f"0 to {MAX_VALUE_BYTES} bytes in {name}")
    return Cell(text, f"{text} = '' OR {too_long}", f"1 to {MAX_VALUE_BYTES} bytes in {name}")


def rounded_id(name: str, text: str) -> Cell:
    advice = (
        " A spreadsheet has rounded it, so different ids may have become one. Export the column "
        "as text, or add --set scientific_ids=true if ids do look like this."
    )
    return Cell(text, f"is_scientific({text})", f"an id in {name}", advice)


def is_spaced(column: str, layout: Layout) -> bool:
    """Whether a column of lists is split at spaces because its RecBole type says so."""
    return column.endswith("_seq") and not layout.list_separator


def among(text: str, values: list[str]) -> str:
    return f"lower({text}) IN ({', '.join(f'lower({literal(value)})' for value in values)})"


def _label(text: str, bad: str, layout: Layout, domain: str | None) -> Cell:
    advice = f" Name the right column with {setting('columns.label', domain)}=NAME"
    if layout.label_threshold is not None:
        sql = f"TRY_CAST(to_number({text}) AS DOUBLE) >= {layout.label_threshold!r}::DOUBLE"
        return Cell(f"({sql})::TINYINT", bad, "a rating", f"{advice}.")
    if layout.positive_labels:
        # A column of codes that has a blank in it leaves pandas as 1.0, 2.0.
        codes = [f"{value}.0" for value in layout.positive_labels if value.isdigit()]
        sql = among(f"nullif({text}, '')", [*layout.positive_labels, *codes])
        return Cell(f"({sql})::TINYINT", bad, "an event type")
    advice += ", or say which values are clicks with label_threshold or positive_labels."
    return Cell(f"to_label({text})::TINYINT", bad, "a label of 0 or 1", advice)


def _list(text: str, column: str, layout: Layout) -> str:
    """The service cannot wait for a query, so serving/values.py splits in the same way."""
    if layout.list_separator:
        split = f"string_split({text}, {literal(layout.list_separator)})"
    else:
        split = f"string_split_regex({text}, '{' ' if is_spaced(column, layout) else '[|,;]'}')"
    # Brackets hold JSON, or a list as Python prints it.
    parts = f"""CASE WHEN contains({text}, chr(31)) THEN string_split({text}, chr(31))
        WHEN NOT (prefix({text}, '[') AND suffix({text}, ']')) THEN {split}
        WHEN json_valid({text}) THEN json_extract_string({text}, '$[*]')
        ELSE coalesce(TRY_CAST({text} AS VARCHAR[]), {split}) END"""
    # Finding repeats takes quadratic time, so a text far over the limit is refused unsplit.
    return f"""CASE WHEN strlen({text}) <= {4 * MAX_VALUE_BYTES} THEN list_transform(
        [list_transform({parts}, lambda part: tidy(part))],
        lambda tidied: coalesce(without_repeats(tidied), ''))[1] END"""
