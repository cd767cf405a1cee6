"""Reads a log file as a stream of event tables.

An event table has `user_id`, `item_id`, `domain` and each named feature as strings ("" where a
feature is missing), `timestamp` in Unix milliseconds, `label` (null where the log has none) and
`user_hash`, by which users are spread over shards.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.header import column_advice, match_header, plain
from a2dcdr.data_tools.schema import EVENT_COLUMNS, EventSchema
from a2dcdr.errors import UserError
from a2dcdr.log_settings import Columns
from a2dcdr.progress import track

MAX_VALUE_BYTES = 1024
NUMBER = r"^[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?$"
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
PADDING = " \t"
_MAX_TITLE_LINES = 5
_BATCH_ROWS = 250_000

_MACROS = rf"""
SET TimeZone = 'UTC';
SET enable_progress_bar = false;
CREATE MACRO to_label(text) AS CASE
    WHEN lower(text) IN ('1', '1.0', '1,0', 'true', 'yes') THEN 1
    WHEN lower(text) IN ('0', '0.0', '0,0', 'false', 'no') THEN 0 END;
-- Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 5138.
CREATE MACRO from_unix(number) AS TRY_CAST(floor(CASE
    WHEN number < 1e11 THEN number * 1e3 + 0.01
    WHEN number < 1e14 THEN number
    WHEN number < 1e17 THEN number / 1e3
    ELSE number / 1e6 END) AS BIGINT);
CREATE MACRO to_time(text) AS CASE
    WHEN regexp_full_match(text, '20\d{{6}}(\d{{4}}|\d{{6}})?')
        THEN epoch_ms(try_strptime(rpad(text, 14, '0'), '%Y%m%d%H%M%S'))
    -- A spreadsheet's count of days would pass for seconds.
    WHEN regexp_full_match(text, '[34]\d{{4}}[.,]\d*[1-9]\d*') THEN NULL
    WHEN regexp_full_match(text, '\d+([.,]\d+)?') THEN from_unix(replace(text, ',', '.')::DOUBLE)
    WHEN regexp_matches(text, '^\d{{4}}[-/]') THEN epoch_ms(TRY_CAST(text AS TIMESTAMPTZ)) END;
CREATE MACRO to_number(text) AS CASE
    WHEN lower(text) IN {NO_NUMBER} THEN ''
    WHEN regexp_matches(text, '{NUMBER}') THEN text
    -- A decimal comma, unless it could be a thousands separator.
    WHEN regexp_full_match(text, '-?\d{{1,30}},\d{{1,30}}')
        AND NOT regexp_full_match(text, '-?[1-9]\d?\d?,\d\d\d') THEN replace(text, ',', '.') END;
"""


@dataclass(frozen=True)
class LogFormat:
    """The columns to read. Every other column is ignored, as it might give the label away."""

    columns: Columns = field(default_factory=Columns)
    features: Sequence[str] = ()
    numeric: Sequence[str] = ()

    @classmethod
    def of(cls, schema: EventSchema, columns: Columns) -> "LogFormat":
        names = [feature.name for feature in schema.features]
        return cls(columns, names, [feature.name for feature in schema.features if feature.numeric])


@dataclass(frozen=True)
class _Column:
    """SQL that turns a column's `{text}` into its value, and what to say where it gives none."""

    name: str
    value: str
    expected: str
    advice: str = ""


def log_paths(logs: str | Path | Sequence[str | Path]) -> list[Path]:
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]
    for path in paths:
        if not path.is_file():
            raise UserError(
                f"{path} is not a file." if path.exists() else f"{path} does not exist."
            )
        if path.stat().st_size == 0:
            raise UserError(f"{path} is empty.")
    return paths


def read_logs(paths: Iterable[Path], log_format: LogFormat) -> Iterator[pa.Table]:
    """Every file's events in turn, with a progress bar."""
    tables = ((events, len(events)) for path in paths for events in read_events(path, log_format))
    return track(tables, "Reading", None)


def read_events(path: Path, log_format: LogFormat) -> Iterator[pa.Table]:
    """Yields the file's events in order, and stops at the first row that is not an event."""
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as database:  # type: ignore[arg-type]
        database.execute(_MACROS)
        try:
            rows = _open(database, path, log_format.columns.user_id or "user_id")
            sources = match_header(path, rows.columns, log_format.columns, log_format.features)
            columns = [_column(name, name in log_format.numeric) for name in sources]
            first_row = 1
            for batch in _convert(rows, sources.values(), columns).to_arrow_reader(_BATCH_ROWS):
                yield _checked(path, pa.Table.from_batches([batch]), columns, first_row)
                first_row += len(batch)
        except (duckdb.Error, OSError) as error:
            raise UserError(f"{path} cannot be read: {_cause(error)}") from None


def _open(
    database: duckdb.DuckDBPyConnection, path: Path, user_column: str
) -> duckdb.DuckDBPyRelation:
    source = _literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve())))  # DuckDB would glob it.
    if path.suffix.lower() == ".parquet":
        return database.sql(f"FROM read_parquet({source}, hive_partitioning = false)")
    options = """header = true, all_varchar = true, quote = '"', escape = '"', comment = '',
        hive_partitioning = false"""

    def dialect(skip: int) -> tuple[str, int, list[dict[str, str]]]:
        # A row of the wrong length must not sway the choice: it is reported when it is read.
        return database.sql(
            f"""SELECT Delimiter, SkipRows, Columns
            FROM sniff_csv({source}, {options}, skip = {skip}, ignore_errors = true)"""
        ).fetchall()[0]

    # The header is the first line that names the user's column. A title may stand above it.
    headers = (
        found
        for found in map(dialect, range(_MAX_TITLE_LINES + 1))
        if plain(user_column) in [plain(column["name"]) for column in found[2]]
    )
    delimiter, skip, header = next(headers, None) or dialect(0)
    names = ", ".join(f"{_literal(column['name'])}: 'VARCHAR'" for column in header)
    if "\0" in names:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    return database.sql(
        f"""FROM read_csv({source}, {options}, auto_detect = false, delim = {_literal(delimiter)},
        skip = {skip}, columns = {{{names}}})"""
    )


def _column(name: str, numeric: bool) -> _Column:
    if name == "label":
        return _Column(name, "to_label({text})::TINYINT", "a label of 0 or 1", column_advice(name))
    if name == "timestamp":
        value = "CASE WHEN to_time({text}) BETWEEN 0 AND 1e13 THEN to_time({text}) END"
        return _Column(name, value, "Unix time or a date such as 2024-03-31 14:05:00")
    if numeric:
        advice = f" If it holds categories, train with --set categorical_features={name}."
        return _Column(name, "to_number({text})", f"a number in {name}", advice)
    least = int(name in EVENT_COLUMNS)
    value = f"CASE WHEN strlen({{text}}) BETWEEN {least} AND {MAX_VALUE_BYTES} THEN {{text}} END"
    return _Column(name, value, f"{least} to {MAX_VALUE_BYTES} bytes in {name}")


def _convert(
    rows: duckdb.DuckDBPyRelation, sources: Iterable[str | None], columns: list[_Column]
) -> duckdb.DuckDBPyRelation:
    """Selects each column's value, then each column's text where it gave no value."""
    texts, values, faults = [], [], []
    for i, (source, column) in enumerate(zip(sources, columns, strict=True)):
        cell = "NULL" if source is None else '"' + source.replace('"', '""') + '"'
        texts.append(f"trim(coalesce({cell}::VARCHAR, ''), '{PADDING}\u00a0') AS text_{i}")
        values.append(f"{column.value.format(text=f'text_{i}')} AS value_{i}")
        excused = f"text_{i} = ''" if column.name == "label" else "false"
        fault = f"value_{i} IS NULL AND NOT {excused}"
        faults.append(f"CASE WHEN {fault} THEN left(text_{i}, 40) END AS fault_{i}")
    blank = " AND ".join(f"text_{i} = ''" for i in range(len(columns)))
    # Two projections, so that no column of the file can be taken for one of ours.
    return rows.project(", ".join(texts)).project(
        ", ".join([*values, "hash(value_0) AS user_hash", *faults, f"{blank} AS blank"])
    )


def _checked(path: Path, converted: pa.Table, columns: list[_Column], first_row: int) -> pa.Table:
    filled = pc.invert(converted["blank"])
    for i, column in enumerate(columns):
        faults = converted[f"fault_{i}"]
        row = pc.index(pc.and_(filled, faults.is_valid()), True).as_py()
        if row >= 0:
            raise UserError(
                f"{path}, data row {first_row + row:,}: expected {column.expected}, "
                f'got "{faults[row].as_py()}".{column.advice}'
            )
    names = [*(column.name for column in columns), "user_hash"]
    return converted.select(range(len(names))).rename_columns(names).filter(filled)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _cause(error: Exception) -> str:
    """DuckDB's account of a fault, without its advice on options that our users cannot set."""
    if "sniffing" in str(error):
        return "it is not a table of UTF-8 text with one kind of line end. Save it as CSV UTF-8."
    account = re.split(r"\n\s*\n|\nPossible|\nThe search space", str(error))[0]
    return " ".join(line.strip()[:160] for line in account.splitlines()[:4])
