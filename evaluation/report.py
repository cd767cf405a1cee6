"""Predictions to metrics, overall and by domain."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.evaluation import metrics


class Impressions(NamedTuple):
    """What AUC is computed on: each event, and each sampled negative as a skip."""

    event: Array  # the row of the predictions that each comes from
    label: Array
    ctr: Array

    @classmethod
    def of(cls, predictions: pa.Table) -> "Impressions":
        label, negative = predictions["label"].to_numpy(), predictions["negative_ctr"].to_numpy()
        sampled = np.flatnonzero(~np.isnan(negative))
        return cls(
            np.concatenate([np.arange(len(label)), sampled]),
            np.concatenate([label, np.zeros_like(sampled)]),
            np.concatenate([predictions["ctr"].to_numpy(), negative[sampled]]),
        )


def by_domain(predictions: pa.Table) -> dict[str, pa.Table]:
    names = sorted(predictions["domain"].unique().to_pylist())
    return {name: predictions.filter(pc.equal(predictions["domain"], name)) for name in names}


def report(predictions: pa.Table) -> dict[str, Any]:
    """Metrics that are undefined, such as the AUC of clicks alone, are None."""
    domains = {name: _measure(part) for name, part in by_domain(predictions).items()}
    return _measure(predictions) | {"gauc_weighting": "impressions", "domains": domains}


def _measure(predictions: pa.Table) -> dict[str, Any]:
    event, label, ctr = Impressions.of(predictions)
    figures = {
        "events": len(predictions),
        "auc": metrics.auc(label, ctr),
        "gauc": metrics.gauc(label, ctr, codes(predictions["user_id"])[event]),
    }
    sampled = ~np.isnan(predictions["rank"].to_numpy())
    if not sampled.any():
        figures["log_loss"] = metrics.log_loss(label, ctr)
        figures["calibration"] = float(ctr.mean() / label.mean()) if label.any() else math.nan
    elif sampled.all():
        for prefix in ("", "popularity_"):
            ranks = predictions[f"{prefix}rank"].to_numpy()
            figures[f"{prefix}hr@10"] = metrics.hit_rate(ranks)
            figures[f"{prefix}ndcg@10"] = metrics.ndcg(ranks)
    return {name: None if math.isnan(value) else value for name, value in figures.items()}
