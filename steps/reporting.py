"""Writes the HTML report of a run, or of the evaluation job."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from a2dcdr.data_tools.ragged import codes
from a2dcdr.evaluation.comparison import Rival
from a2dcdr.evaluation.explanation import TimelineSample
from a2dcdr.evaluation.findings import findings_of
from a2dcdr.evaluation.page import render
from a2dcdr.evaluation.scoring import VersionScorer
from a2dcdr.evaluation.slices import Slicer
from a2dcdr.model.version import Version


def write_run_report(
    path: Path,
    held_out: Iterable[pa.RecordBatch],
    version: Version,
    predictions: pa.Table,
    verdict: Mapping[str, Any],
    serving: Rival | None = None,
) -> None:
    """Takes the predictions for all the held-out timelines' scored events, in their order."""
    slicer = Slicer(version.schema, version.description.settings.model.history_limit)
    sample = TimelineSample()
    for timelines in filter(len, held_out):
        slicer.add(timelines)
        sample.add(timelines)
    findings = findings_of(predictions, slicer.dimensions(codes(predictions["user_id"])), serving)
    write_report(path, findings, version, sample, verdict)


def write_report(
    path: Path,
    findings: Mapping[str, Any],
    version: Version,
    sample: TimelineSample,
    verdict: Mapping[str, Any] | None = None,
) -> None:
    explanation = VersionScorer(version).explain(sample.timelines())
    page = render(findings, version.schema.domain_names, verdict, version.curves, explanation)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
