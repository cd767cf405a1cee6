"""The offline evaluation job: score a log with a published version, and measure how it did."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from a2dcdr.data_tools.timelines import in_order
from a2dcdr.errors import UserError
from a2dcdr.evaluation.experiment import Arms
from a2dcdr.evaluation.slices import BUILT_IN, Slicer
from a2dcdr.evaluation.thresholds import check_thresholds, parse_thresholds
from a2dcdr.log_settings import LogSettings
from a2dcdr.object_store import Location, on_disk, resolved
from a2dcdr.steps.contestants import Contestant
from a2dcdr.steps.evaluated_log import (
    Logs,
    Spool,
    open_logs,
    with_columns,
    with_features,
)
from a2dcdr.steps.predictions_file import PredictionsFile
from a2dcdr.steps.prior_histories import PriorHistories
from a2dcdr.steps.reporting import write_report
from a2dcdr.steps.scores import Scores
from a2dcdr.times import to_iso, to_milliseconds, to_moment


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
    """Scores the logs' events, each from its user's earlier ones in the logs and the root.

    Returns the metrics: overall, by domain, and under `slices`. docs/evaluation.md has the keys.

    Args:
        since: Earlier events serve as history only. Without it, the metrics begin where the
            model's training ended.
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
    paths, tables = open_logs(logs, model.settings, settings, schema, bad_rows)
    _check_outputs(paths, {"predictions": predictions, "report": report, "bad rows": bad_rows})

    slicer = Slicer(schema, model.settings.model.history_limit, [called[name] for name in by])
    arms = Arms(called[arm], schema) if arm else None
    with tempfile.TemporaryDirectory() as name:
        log = Spool(tables, model.ledger, Path(name))
        if log.last_event < start:
            raise UserError(f"The log holds no events{f' since {to_iso(start)}' if since else ''}.")
        measured_since = start
        if since is None and log.last_event >= model.ledger.eval_since:
            measured_since = model.ledger.eval_since
        elif since is None and thresholds:
            raise UserError(
                f"No event is later than those that {model.name} trained on, so its metrics "
                "would flatter it. Give a later log, or --since to judge these all the same."
            )
        file = PredictionsFile(Path(predictions), Path(name)) if predictions else None
        scores = Scores(models, slicer, file, measured_since)
        first_scored = max(log.first_event, start if file else measured_since)
        stored = PriorHistories([] if log.goes_back_to_the_start else models, first_scored)
        with closing(stored):
            for pieces in chain.from_iterable(map(stored.joined, log.shards())):
                events = in_order(pieces, [feature.name for feature in schema.features])
                wanted = events["@own"].to_numpy() & (events["timestamp"].to_numpy() >= start)
                scores.add(events.drop(["@own"]), wanted)
                if arms:
                    arms.add(events.filter(wanted))
        findings = {"version": model.number, **scores.findings()}
        if arms:
            findings["experiment"] = arms.experiment(control)
        if file:
            file.write()
    if thresholds:
        findings["thresholds"] = check_thresholds(thresholds, findings["domains"])
    if report:
        write_report(Path(report), findings, model.version, scores.sample)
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
