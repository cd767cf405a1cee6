"""What training learns from its newest events: when to stop, and the level of the click rate."""

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.evaluation import metrics
from a2dcdr.evaluation.report import Impressions, by_domain
from a2dcdr.evaluation.scoring import NEGATIVES

_STEADY_EVENTS = 1_000_000
_MIN_GAIN = 2e-4
# A correction from about this many events is halved. A continued model's level is tried already,
# and a few hours' events would only add noise to it.
_PRIOR_EVENTS, _PRIOR_EVENTS_IF_CONTINUED = 100, 5000


def validation_figures(predictions: pa.Table) -> dict[str, float]:
    """Each domain's AUC, and their mean `quality`.

    In a domain without skips, NDCG counts instead: AUC hardly notices the top of a ranking.
    """
    figures, qualities = {}, []
    for name, part in by_domain(predictions).items():
        _, label, ctr = Impressions.of(part)
        figures[f"auc/{name}"] = quality = metrics.auc(label, ctr)
        if not np.isnan(ranks := part["rank"].to_numpy()).any():
            figures[f"ndcg/{name}"] = quality = metrics.ndcg(ranks, NEGATIVES + 1)
        qualities.append(quality)
    defined = [quality for quality in qualities if not np.isnan(quality)]
    return figures | {"quality": float(np.mean(defined)) if defined else 0.0}


def best_epoch(qualities: list[float]) -> int:
    """Counts from 1. A later epoch has to be worth its time."""
    best = 0
    for epoch, quality in enumerate(qualities):
        if quality > qualities[best] + _MIN_GAIN:
            best = epoch
    return best + 1


def has_peaked(qualities: list[float], events: int) -> bool:
    """On a small log one epoch without a gain may be noise, so it takes two."""
    return len(qualities) - best_epoch(qualities) >= (1 if events >= _STEADY_EVENTS else 2)


def logit_correction(
    labels: Array, ctr: Array, weights: Array | float = 1.0, continued: bool = False
) -> float:
    """The shift of the logits that brings the predicted clicks to the observed: one Newton step.

    Dropout and weight averaging both leave the level a little off.
    """
    prior = _PRIOR_EVENTS_IF_CONTINUED if continued else _PRIOR_EVENTS
    curvature = np.sum(weights * ctr * (1 - ctr)) + prior / 4
    return float(np.sum(weights * (labels - ctr)) / curvature)
