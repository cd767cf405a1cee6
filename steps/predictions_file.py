"""The CSV file of each event's score."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from a2dcdr.data_tools.schema import EVENT_COLUMNS

_SORT_MEMORY = "512MB"
_BATCH_ROWS = 100_000
_PLAIN_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class PredictionsFile:
    """Takes predictions in any order, and sorts them by time on disk."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._path, self._scratch = path, scratch
        self._pieces: list[str] = []

    def add(self, predictions: pa.Table) -> None:
        self._pieces.append(str(self._scratch / f"predictions-{len(self._pieces)}.parquet"))
        pq.write_table(predictions.select([*EVENT_COLUMNS, "ctr"]), self._pieces[-1])

    def write(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        config = {"memory_limit": _SORT_MEMORY, "temp_directory": str(self._scratch / "sort")}
        with duckdb.connect(config={**config}) as database:
            database.execute("SET enable_progress_bar = false")
            rows = database.read_parquet(self._pieces, hive_partitioning=False)
            ordered = rows.order("timestamp, user_id, domain, item_id, label, ctr")
            batches = ordered.to_arrow_reader(_BATCH_ROWS)
            with pyarrow.csv.CSVWriter(str(self._path), batches.schema) as writer:
                for batch in batches:
                    writer.write(pa.table(list(map(_as_text, batch)), batch.schema.names))


def _as_text(values: pa.Array) -> pa.Array:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    if not pa.types.is_string(values.type):
        return values
    escaped = pc.replace_substring_regex(values, r"^([-+=@\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(values, _PLAIN_NUMBER), values, escaped)
