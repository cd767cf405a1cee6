"""All that is measured on a model's predictions, as plain data and as sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.evaluation.comparison import Rival, compare
from a2dcdr.evaluation.report import is_ranked, measure, reliability
from a2dcdr.evaluation.slices import Dimension, sliced

_BASELINE_FINDINGS = {
    "better": "the other domain helps",
    "worse": "the other domain hurts",
    "no clear difference": "the other domain makes no clear difference",
}


def findings_of(
    predictions: pa.Table, dimensions: Mapping[str, Dimension], rival: Rival | None = None
) -> dict[str, Any]:
    """The metrics with their `slices`, `reliability` curves and any `comparison`."""
    # Every slice's AUC needs its events sorted by score, and this way they already are.
    rows = np.argsort(predictions["ctr"].to_numpy())
    findings = sliced(lambda part: measure(predictions.take(part)), dimensions, rows)
    findings["gauc_weighting"] = "impressions"
    ranked = is_ranked(predictions)
    findings["reliability"] = {
        name: reliability(predictions.take(part))
        for name, part in dimensions["domain"].split(rows)
        if not ranked[part].any()
    }
    if rival and rival.fair.any():
        findings["comparison"] = compare(predictions, rival, dimensions)
    return findings


def conclusions(findings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What a comparison and an experiment show: each finding, and a sentence that tells it."""
    if comparison := findings.get("comparison"):
        for domain, figures in comparison["domains"].items():
            metric = leading_metric(figures)
            change = figures[metric]
            words = finding = change["finding"]
            if comparison["own_domain_baseline"]:
                words = _BASELINE_FINDINGS.get(finding, finding)
            size = _size(metric.upper(), change["difference"], change["interval"], "+.4f")
            yield finding, f"In {domain}, against {comparison['against']}: {words}.{size}"
    if experiment := findings.get("experiment"):
        for arm, figures in experiment["arms"].items():
            if arm != experiment["control"]:
                finding = figures["finding"]
                size = _size("Click rate", figures["lift"], figures["interval"], "+.2%")
                yield finding, f"Arm {arm}, against {experiment['control']}: {finding}.{size}"


def leading_metric(figures: Mapping[str, Any]) -> str:
    """NDCG where there is one, since AUC hardly notices the top of a ranking."""
    return "ndcg@10" if "ndcg@10" in figures else "auc"


def _size(name: str, change: float | None, interval: list[float] | None, style: str) -> str:
    if change is None:
        return ""
    bounds = f" (95% interval {interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
    return f" {name} {change:{style}}{bounds}."
