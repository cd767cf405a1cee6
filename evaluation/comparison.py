"""Two models' predictions for the same events, compared with a paired bootstrap by user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.evaluation.metrics import Ratio
from a2dcdr.evaluation.report import defined, terms
from a2dcdr.evaluation.slices import Dimension, sliced

MIN_USERS = 30  # With fewer, an interval would claim more than it knows.
_RESAMPLES = 2000
_MAX_UNITS = 4096
_DIRECTIONS = {"auc": 1, "gauc": 1, "log_loss": -1, "hr@10": 1, "ndcg@10": 1}


@dataclass(frozen=True)
class Rival:
    """The other model's side of a comparison."""

    name: str
    predictions: pa.Table  # for the same events as ours, in the same order
    fair: Array  # marks the events that neither model trained on
    own_domain_baseline: bool = False


def compare(ours: pa.Table, rival: Rival, dimensions: Mapping[str, Dimension]) -> dict[str, Any]:
    """Each metric of both models and the difference, overall and for every slice."""
    users = codes(ours["user_id"])
    bootstrap = _Bootstrap(int(users.max()) + 1)

    def differences(rows: Array) -> dict[str, Any]:
        figures: dict[str, Any] = {"events": len(rows)}
        sides = [
            {
                name: (ratio.value, bootstrap.resampled(ratio, users[rows[event]]))
                for name, event, ratio in terms(predictions.take(rows))
                if name in _DIRECTIONS
            }
            for predictions in (ours, rival.predictions)
        ]
        for name, (model, model_resampled) in sides[0].items():
            other, other_resampled = sides[1][name]
            interval = _interval(model_resampled - other_resampled)
            figures[name] = {
                "model": defined(model),
                "other": defined(other),
                "difference": defined(model - other),
                "interval": interval,
                "finding": finding(interval, _DIRECTIONS[name]),
            }
        return figures

    return {
        "against": rival.name,
        "own_domain_baseline": rival.own_domain_baseline,
        "events_left_out": int(np.sum(~rival.fair)),
        **sliced(differences, dimensions, np.flatnonzero(rival.fair)),
    }


def finding(interval: list[float] | None, direction: int = 1) -> str:
    """What an interval of a difference shows, if a rise is good (1) or bad (-1)."""
    if interval is None:
        return "too few to judge"
    if interval[0] <= 0 <= interval[1]:
        return "no clear difference"
    return "better" if interval[0] * direction > 0 else "worse"


class _Bootstrap:
    """One set of resamples of the users, shared by both models and by all slices.

    Beyond `_MAX_UNITS` users, random groups of users are resampled. Groups are as independent as
    users are, so the spread is the same, and the cost stops growing.
    """

    def __init__(self, users: int) -> None:
        random = np.random.default_rng(0)
        self._units = units = min(users, _MAX_UNITS)
        self._unit = (random.permutation(users) % units).astype(np.int16)
        draws = (random.integers(0, units, units) for _ in range(_RESAMPLES))
        self._counts = np.array([np.bincount(draw, minlength=units) for draw in draws], np.float64)

    def resampled(self, ratio: Ratio, users: Array) -> Array:
        """The metric in each resample. Takes the user of each term."""
        sums = np.stack([np.bincount(self._unit[users], part, self._units) for part in ratio])
        if np.count_nonzero(sums[1]) < MIN_USERS:
            return np.full(_RESAMPLES, np.nan)
        top, bottom = sums @ self._counts.T
        return top / bottom


def _interval(resampled: Array) -> list[float] | None:
    if not np.isfinite(resampled).all():
        return None
    return np.quantile(resampled, [0.025, 0.975]).tolist()
