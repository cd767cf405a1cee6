"""Predictions to metrics, overall and by domain."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.evaluation import metrics

_RELIABILITY_BINS = 10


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
            np.concatenate([label, np.zeros(len(sampled), label.dtype)]),
            np.concatenate([predictions["ctr"].to_numpy(), negative[sampled]]),
        )


def by_domain(predictions: pa.Table) -> dict[str, pa.Table]:
    names = sorted(predictions["domain"].unique().to_pylist())
    return {name: predictions.filter(pc.equal(predictions["domain"], name)) for name in names}


def weights_of(predictions: pa.Table) -> Array:
    """How many impressions each event stands for."""
    if "weight" in predictions.column_names:
        return predictions["weight"].to_numpy().astype(np.float64)
    return np.ones(len(predictions))


def is_ranked(predictions: pa.Table) -> Array:
    """Marks the events that were ranked among sampled items. Their `ctr` is no probability."""
    return ~np.isnan(predictions["rank"].to_numpy())


def report(predictions: pa.Table) -> dict[str, Any]:
    """Metrics that are undefined, such as the AUC of clicks alone, are None."""
    domains = {name: measure(part) for name, part in by_domain(predictions).items()}
    return measure(predictions) | {"gauc_weighting": "impressions", "domains": domains}


def measure(predictions: pa.Table) -> dict[str, Any]:
    figures = {name: defined(ratio.value) for name, _, ratio in terms(predictions)}
    return {"events": len(predictions), **figures}


def terms(predictions: pa.Table) -> Iterator[tuple[str, Array, metrics.Ratio]]:
    """Each metric that suits the predictions: its name, the row of each term, and the terms."""
    event, label, ctr = Impressions.of(predictions)
    weights, users = weights_of(predictions)[event], codes(predictions["user_id"])[event]
    ranked = is_ranked(predictions)
    domains = codes(predictions["domain"])[event] if ranked.any() else np.zeros(1, int)
    if domains.any():  # Ranking scores are on a scale of their own, so no pair spans two domains.
        logged = weights * (np.arange(len(event)) < len(predictions))
        yield "auc", event, metrics.mean_auc_terms(label, ctr, weights, domains, logged)
        users = 2 * users + domains
    else:
        yield "auc", event, metrics.auc_terms(label, ctr, weights)
    yield "gauc", event, metrics.gauc_terms(label, ctr, users, weights)
    if not ranked.any():
        yield "log_loss", event, metrics.log_loss_terms(label, ctr, weights)
        yield "calibration", event, metrics.calibration_terms(label, ctr, weights)
    elif ranked.all():
        event, weights = event[: len(predictions)], weights[: len(predictions)]
        for prefix in ("", "popularity_"):
            ranks = predictions[f"{prefix}rank"].to_numpy()
            yield f"{prefix}hr@10", event, metrics.hit_rate_terms(ranks, 10, weights)
            yield f"{prefix}ndcg@10", event, metrics.ndcg_terms(ranks, 10, weights)


def reliability(predictions: pa.Table) -> list[dict[str, float]]:
    """The predicted and observed click rate in each tenth of the events, by rising score."""
    label, ctr = (predictions[name].to_numpy() for name in ("label", "ctr"))
    weights = weights_of(predictions)
    edges = np.quantile(ctr, np.arange(1, _RELIABILITY_BINS) / _RELIABILITY_BINS)
    bins = np.searchsorted(edges, ctr)
    events, total, predicted, observed = (
        np.bincount(bins, amounts) for amounts in (None, weights, weights * ctr, weights * label)
    )
    return [
        {
            "events": int(events[i]),
            "predicted": float(predicted[i] / total[i]),
            "observed": float(observed[i] / total[i]),
        }
        for i in np.flatnonzero(total)
    ]


def defined(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None
