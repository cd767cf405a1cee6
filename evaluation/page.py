"""The HTML report: one file, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from a2dcdr.data_tools.ragged import Array
from a2dcdr.evaluation.charts import Chart, chart
from a2dcdr.evaluation.explanation import TERMS, contributions, representation_map
from a2dcdr.evaluation.findings import conclusions, leading_metric

Curves = Sequence[Mapping[str, Any]]  # for each epoch: `phase`, `epoch`, and figures by name

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).resolve().with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_METRICS = {
    "auc": "AUC",
    "gauc": "GAUC",
    "log_loss": "Log loss",
    "calibration": "Calibration",
    "hr@10": "HR@10",
    "ndcg@10": "NDCG@10",
    "popularity_hr@10": "Popularity's HR@10",
    "popularity_ndcg@10": "Popularity's NDCG@10",
}


def render(
    findings: Mapping[str, Any],
    domains: Sequence[str],
    verdict: Mapping[str, Any] | None = None,
    curves: Curves = (),
    explanation: Mapping[str, Array] | None = None,
) -> str:
    """Takes what `findings_of` or `evaluate` gives, and the model's domains in its own order.

    `verdict` is the gate's. A section for which nothing is given is left out.
    """
    tone, headline, reason = _verdict(findings, verdict)
    reliability = {
        name: [(part["predicted"], part["observed"]) for part in parts]
        for name, parts in findings["reliability"].items()
    }
    axes = ("Predicted click rate", "Observed click rate")
    return _TEMPLATES.get_template("page.html").render(
        findings=findings,
        tone=tone,
        headline=headline,
        reason=reason,
        conclusions=list(conclusions(findings)),
        metrics=_METRICS,
        leading_metric=leading_metric,
        calibration=[chart(n, "reliability", {n: p}, axes) for n, p in reliability.items()],
        training=list(filter(None, _training_charts(curves))),
        terms=TERMS,
        contributions=explanation and contributions(explanation, domains),
        map=explanation and _map(explanation, domains),
    )


def _verdict(findings: Mapping[str, Any], gate: Mapping[str, Any] | None) -> tuple[str, str, str]:
    if gate and gate["outcome"] == "too_few_events":
        action = "Accepted" if gate["publish"] else "Not published"
        return "unsure", f"{action}, with too few events to judge", gate["reason"]
    if gate:
        words = ("good", "Passed the gate") if gate["publish"] else ("bad", "Refused by the gate")
        return *words, gate["reason"]
    version = f"Version {findings['version']}"
    if thresholds := findings.get("thresholds"):
        if thresholds["met"]:
            return "good", f"{version} meets its thresholds", thresholds["reason"]
        return "bad", f"{version} misses its thresholds", thresholds["reason"]
    figures = (
        f"{_METRICS[metric]} {part[metric]:.4f} in {name}"
        for name, part in findings["domains"].items()
        if part[metric := leading_metric(part)] is not None
    )
    return "plain", f"{version} on {findings['events']:,} events", "; ".join(figures)


def _training_charts(curves: Curves) -> Iterator[Chart | None]:
    """A chart for each validation metric with a line for each domain, then one for each loss."""
    validation: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    losses: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for epoch in curves:
        for key, value in epoch.items():
            match key.split("/", 2):
                case ["validation", metric, domain]:
                    validation[f"Validation {metric.upper()}"][domain].append(
                        (epoch["epoch"], value)
                    )
                case ["loss", *words]:
                    name = "total" if words == ["loss"] else " ".join(words)
                    losses[f"{name.capitalize()} loss"][epoch["phase"]].append(
                        (epoch["epoch"], value)
                    )
    for title, series in (validation | losses).items():
        yield chart(title, "lines", series, ("Epoch", ""))


def _map(explanation: Mapping[str, Array], domains: Sequence[str]) -> Chart | None:
    if not (projection := representation_map(explanation, domains)):
        return None
    points, (first, second) = projection
    axes = (f"First component, {first:.0%} of the variance", f"Second component, {second:.0%}")
    return chart("Users' representations", "scatter", points, axes, (720, 440))
