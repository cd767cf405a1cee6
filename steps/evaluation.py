"""The offline evaluation job: score a log with a published version, and measure how it did."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.data_tools.timelines import flatten, is_weighted
from a2dcdr.errors import UserError
from a2dcdr.evaluation.comparison import Rival
from a2dcdr.evaluation.experiment import experiment
from a2dcdr.evaluation.explanation import TimelineSample
from a2dcdr.evaluation.findings import findings_of
from a2dcdr.evaluation.scoring import SAMPLED_COLUMNS
from a2dcdr.evaluation.slices import BUILT_IN, Categories, Slicer
from a2dcdr.evaluation.thresholds import check_thresholds, parse_thresholds
from a2dcdr.log_settings import LogSettings
from a2dcdr.object_store import Location, on_disk, resolved
from a2dcdr.steps.contestants import Contestant
from a2dcdr.steps.evaluated_log import (
    Logs,
    open_logs,
    shards_of_timelines,
    with_columns,
    with_features,
    with_log_settings,
)
from a2dcdr.steps.predictions_file import PredictionsFile
from a2dcdr.steps.reporting import write_report
from a2dcdr.times import to_iso, to_milliseconds, to_moment

_SCORING_THREADS = 2  # One prepares a batch in Python while TensorFlow runs the other's.


def evaluate(
    logs: Logs,
    root: str | Path,
    since: str | date | None = None,
    predictions: str | Path | None = None,
    *,
    settings: LogSettings | None = None,
    version: int | None = None,
    by: str | Sequence[str] = (),
    against_root: str | Path | None = None,
    against_version: int | None = None,
    arm: str | None = None,
    control: str | None = None,
    minimum: Mapping[str, float | str] | None = None,
    maximum: Mapping[str, float | str] | None = None,
    report: str | Path | None = None,
    bad_rows: str | Path | None = None,
) -> dict[str, Any]:
    """Scores each event from `since` on, from its user's earlier events in the logs.

    Returns the metrics: overall, by domain, and under `slices`. docs/evaluation.md has the keys.

    Args:
        predictions: A CSV file to write each event's score to.
        settings: How to read these logs, where that differs from the model's own.
        version: The version to evaluate, if not the serving one.
        by: Columns of the log to slice by.
        against_root, against_version: The model to compare with. Either alone will do.
        arm, control: The column that names an experiment's arms, and the control's name in it.
        minimum, maximum: Bounds such as `{"auc": 0.7}`. The result tells if they were met.
        report: An HTML file to write the report to.
        bad_rows: A CSV file for the rows that `max_bad_share` lets it leave out.
    """
    if control is not None and not arm:
        raise UserError("--control names one of an experiment's arms, so it needs --arm.")
    start = 0 if since is None else to_milliseconds(to_moment(since))
    models = [model := Contestant(root, version)]
    if against_root is not None or against_version is not None:
        models.append(Contestant(against_root or root, against_version, model))
    thresholds = [
        *parse_thresholds("minimum", minimum or {}, model.version.schema),
        *parse_thresholds("maximum", maximum or {}, model.version.schema),
    ]
    by = [name for name in ([by] if isinstance(by, str) else by) if name not in BUILT_IN]
    schema = with_features(model.version.schema, models[-1].version.schema.features)
    schema, called = with_columns(schema, [*by, arm] if arm else by)
    reading = with_log_settings(model.settings, settings)
    paths, tables = open_logs(logs, reading, schema, bad_rows)
    _check_outputs(paths, {"predictions": predictions, "report": report, "bad rows": bad_rows})

    slicer = Slicer(schema, model.settings.model.history_limit, [called[name] for name in by])
    scores = _Scores(models, slicer, called[arm] if arm else None)
    limit = max(each.settings.model.history_limit for each in models)
    with tempfile.TemporaryDirectory() as name:
        file = PredictionsFile(Path(predictions), Path(name)) if predictions else None
        for shard in shards_of_timelines(tables, schema, limit, start, Path(name)):
            scored = scores.add(shard)
            if file:
                file.add(scored)
        if not scores.users:
            raise UserError(f"The log holds no events{f' since {to_iso(start)}' if since else ''}.")
        findings = {"version": model.number, **scores.findings(control)}
        if file:
            file.write()
    if thresholds:
        findings["thresholds"] = check_thresholds(thresholds, findings["domains"])
    if report:
        write_report(Path(report), findings, model.version, scores.sample)
    return findings


class _Scores:
    """Scores shards with each model, and keeps only numbers for each event: no ids."""

    def __init__(self, models: Sequence[Contestant], slicer: Slicer, arm: str | None) -> None:
        self.users, self.sample = 0, TimelineSample()
        self._models, self._slicer = models, slicer
        self._arms = {arm: Categories(arm)} if arm else {}
        self._predictions: list[list[pa.Table]] = [[] for _ in models]
        self._trained_on: list[Array] = []  # each shard's [models, events]

    def add(self, shard: Sequence[pa.RecordBatch]) -> pa.Table:
        """Returns the first model's predictions whole."""
        with ThreadPoolExecutor(_SCORING_THREADS) as threads:
            jobs = [threads.map(model.score, shard) for model in self._models]
            for timelines in shard:
                self._slicer.add(timelines)
                self.sample.add(timelines)
            scored = [pa.concat_tables(job) for job in jobs]
        events = pa.concat_tables(flatten(timelines)[0] for timelines in shard)
        is_scored = events["scored"].to_numpy() == 1
        for name, arms in self._arms.items():
            arms.add(events[name].filter(is_scored))
        users = self.users + codes(scored[0]["user_id"])
        self.users = int(users.max()) + 1
        shared = {"user_id": users, "label": scored[0]["label"].cast(pa.int8())}
        if is_weighted(events):
            shared["weight"] = events["weight"].filter(is_scored)
        for kept, table in zip(self._predictions, scored, strict=True):
            kept.append(
                pa.table(shared | {name: table[name] for name in ("ctr", *SAMPLED_COLUMNS)})
            )
        self._trained_on.append(np.stack([m.ledger.covers(scored[0]) for m in self._models]))
        return scored[0]

    def findings(self, control: str | None) -> dict[str, Any]:
        ours, *theirs = (pa.concat_tables(kept).combine_chunks() for kept in self._predictions)
        self._predictions.clear()
        dimensions = self._slicer.dimensions(ours["user_id"].to_numpy())
        trained_on = np.hstack(self._trained_on)
        rival = None
        if theirs:
            other, fair = self._models[1], np.asarray(~trained_on.any(axis=0))
            if not fair.any():
                raise UserError(
                    "Every event is from a period that one of the models trained on, so they "
                    "cannot be compared fairly. Give a later log."
                )
            rival = Rival(other.name, theirs[0], fair, other.own_domain_baseline)
        findings = findings_of(ours, dimensions, rival)
        findings["events_in_training_period"] = int(trained_on[0].sum())
        for arms in self._arms.values():
            findings["experiment"] = experiment(
                ours, dimensions["domain"], arms.dimension(), control
            )
        return findings


def _check_outputs(logs: Sequence[Location], outputs: Mapping[str, str | Path | None]) -> None:
    taken = {resolved(path): "log" for path in logs}
    for name, output in outputs.items():
        if output:
            path = on_disk(output).resolve()
            if path.is_dir():
                raise UserError(f"{output} is a folder. Name a file for the {name}.")
            if path in taken:
                raise UserError(f"The {name} would overwrite the {taken[path]} {output}.")
            taken[path] = name
