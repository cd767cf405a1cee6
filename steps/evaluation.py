"""The offline evaluation job: score a log with the serving model."""

import tempfile
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from a2dcdr.data_tools.logs import NUMBER, LogFormat, log_paths, read_events
from a2dcdr.data_tools.schema import EVENT_COLUMNS, EventSchema
from a2dcdr.data_tools.shards import regroup
from a2dcdr.data_tools.timelines import cut, in_order
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.evaluation.report import report
from a2dcdr.evaluation.scoring import VersionScorer
from a2dcdr.log_settings import Columns
from a2dcdr.model.version import Version
from a2dcdr.progress import track
from a2dcdr.steps.plan import Ledger
from a2dcdr.times import to_iso, to_milliseconds, to_moment

_BYTES_PER_SHARD = 8 << 20


def evaluate(
    logs: str | Path | Sequence[str | Path],
    root: str | Path,
    since: str | date | None = None,
    predictions: str | Path | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Scores each event from `since` on, from its user's earlier events in the logs.

    Returns the metrics, overall and by domain, and writes each event's score to `predictions`.
    `columns` replaces the names that the model's own logs had.
    """
    paths, store = log_paths(logs), Root(root)
    if predictions and any(Path(predictions).resolve() == path.resolve() for path in paths):
        raise UserError(f"The predictions would overwrite the log {predictions}.")
    start = 0 if since is None else to_milliseconds(to_moment(since))
    number = store.serving()
    version = Version(store.version(number))
    scorer, description = VersionScorer(version), version.description
    features = [feature.name for feature in version.schema.features]
    shards = sum(path.stat().st_size for path in paths) // _BYTES_PER_SHARD + 1

    parts = []
    with tempfile.TemporaryDirectory() as scratch:
        pieces = regroup(
            _read(paths, version.schema, columns or description.settings.columns),
            shards,
            Path(scratch),
        )
        for shard in track(((shard, 1) for shard in pieces), "Scoring", shards):
            limit = description.settings.model.history_limit
            timelines = cut(in_order(shard, features), version.schema.domain_names, limit, start)
            if len(timelines):
                parts.append(scorer.score(timelines))
    if not parts:
        raise UserError(f"The log holds no events{f' since {to_iso(start)}' if since else ''}.")
    scored = pa.concat_tables(parts)
    if predictions:
        _write(scored, Path(predictions))
    seen = int(Ledger.of(store.version(number)).covers(scored).sum())
    return {"version": number, **report(scored), "events_in_training_period": seen}


def _read(paths: Sequence[Path], schema: EventSchema, columns: Columns) -> Iterator[pa.Table]:
    log_format = LogFormat.of(schema, columns)
    with_skips = {domain.name for domain in schema.domains if domain.has_skips}
    for path in paths:
        for events in read_events(path, log_format):
            unlabelled = events["domain"].filter(events["label"].is_null()).unique().to_pylist()
            if names := with_skips.intersection(unlabelled):
                raise UserError(
                    f'{path}: the model learned "{min(names)}" from clicks and skips, '
                    "but events of it have no label here."
                )
            yield events


def _write(scored: pa.Table, path: Path) -> None:
    order = [(name, "ascending") for name in ("timestamp", "user_id", "domain", "item_id")]
    table = scored.select([*EVENT_COLUMNS, "ctr"]).sort_by(order)
    columns = [_as_text(c) if pa.types.is_string(c.type) else c for c in table.columns]
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), str(path))


def _as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    escaped = pc.replace_substring_regex(values, r"^([-+=@\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(values, NUMBER), values, escaped)
