"""Exact metrics. Each gives NaN where it is undefined.

An event with a weight counts as that many events.
"""

from typing import NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array, begins_run, run_start


class Ratio(NamedTuple):
    """A metric as the ratio of two sums over events, so that a resample needs only sum again."""

    numerator: Array
    denominator: Array

    @classmethod
    def mean(cls, values: Array, weights: Array | None = None) -> "Ratio":
        weights = _or_ones(weights, values)
        return cls(values * weights, weights)

    @property
    def value(self) -> float:
        top, bottom = (float(np.sum(part, dtype=np.float64)) for part in self)
        # Unrounded, the sums' own error could put a perfect AUC above 1.
        return round(top / bottom, 13) if bottom else np.nan


def _or_ones(weights: Array | None, events: Array) -> Array:
    return np.ones(len(events)) if weights is None else np.asarray(weights, np.float64)


def _placements(labels: Array, scores: Array, weights: Array, groups: Array | None = None) -> Array:
    """How much of the other class in its group each event is ordered correctly against.

    A tie counts as a half.
    """
    order = np.argsort(scores, kind="stable")  # Nearly free if the caller has sorted by score.
    if groups is None:
        opens_group = np.arange(len(order)) == 0
    else:
        # Sorting group and place as one number is several times faster than a stable argsort.
        key = np.sort(groups[order].astype(np.int64) << 32 | np.arange(len(order)))
        order, opens_group = order[key & 0xFFFFFFFF], begins_run(key >> 32)
    opens_tie = opens_group | begins_run(scores[order])
    tie, positive = np.cumsum(opens_tie) - 1, labels[order].astype(bool)
    negatives, positives = (
        np.bincount(2 * tie + positive, weights[order], 2 * tie[-1] + 2).reshape(-1, 2).T
    )
    opens = opens_group[opens_tie]
    below = _earlier_in_run(negatives, opens)
    above = _earlier_in_run(positives[::-1], np.roll(opens, -1)[::-1])[::-1]
    placements = np.empty(len(labels))
    placements[order] = np.where(positive, below[tie], above[tie])
    return placements


def _earlier_in_run(amounts: Array, begins: Array) -> Array:
    """The sum of the amounts before each in its run, and half of its own."""
    before = np.cumsum(amounts) - amounts
    return before - before[run_start(begins)] + amounts / 2


def auc_with_influence(
    labels: Array, scores: Array, weights: Array | None = None
) -> tuple[float, Array]:
    """AUC, and each event's contribution to its sampling error (DeLong's method)."""
    weights = _or_ones(weights, labels)
    negatives, positives = np.bincount(labels.astype(np.intp), weights, 2)
    if not positives or not negatives:
        return np.nan, np.full(len(labels), np.nan)
    correct, pairs = weights * _placements(labels, scores, weights), positives * negatives
    area = float(correct.sum() / (2 * pairs))
    return area, correct / pairs - area * weights / np.where(labels, positives, negatives)


def auc(labels: Array, scores: Array, weights: Array | None = None) -> float:
    return auc_with_influence(labels, scores, weights)[0]


def auc_terms(labels: Array, scores: Array, weights: Array | None = None) -> Ratio:
    """Their value is the exact AUC. Under resampling they follow it to first order."""
    area, influence = auc_with_influence(labels, scores, weights)
    return Ratio.mean(area + len(labels) * influence)


def mean_auc_terms(
    labels: Array, scores: Array, weights: Array, groups: Array, shares: Array
) -> Ratio:
    """The mean of the groups' own AUCs, where they have one, weighted by their sums of `shares`."""
    terms = np.zeros((2, len(labels)))
    for members in (groups == group for group in np.unique(groups)):
        own = auc_terms(labels[members], scores[members], weights[members])
        terms[:, members] = 0 if np.isnan(own.value) else np.multiply(own, shares[members].mean())
    return Ratio(*terms)


def standard_error(influence: Array, users: Array) -> float:
    """Treats the user as the unit, since one user's events are not independent."""
    return float(np.sqrt(np.sum(np.bincount(users, influence) ** 2)))


def gauc_terms(labels: Array, scores: Array, users: Array, weights: Array | None = None) -> Ratio:
    """The mean of users' own AUCs, weighted by their impressions.

    Users are numbered from 0. Those with one class only have no AUC and are left out.
    """
    weights = _or_ones(weights, labels)
    pairs = np.bincount(users, weights * labels) * np.bincount(users, weights * (1 - labels))
    correct = np.bincount(users, weights * _placements(labels, scores, weights, users)) / 2
    own = np.divide(correct, pairs, out=np.zeros(len(pairs)), where=pairs > 0)
    return Ratio.mean(own[users], weights * (pairs > 0)[users])


def log_loss_terms(labels: Array, ctr: Array, weights: Array | None = None) -> Ratio:
    likelihood = np.where(labels, ctr, 1 - ctr.astype(np.float64))
    return Ratio.mean(-np.log(np.maximum(likelihood, 1e-12)), weights)


def calibration_terms(labels: Array, ctr: Array, weights: Array | None = None) -> Ratio:
    """Predicted over observed clicks."""
    weights = _or_ones(weights, labels)
    return Ratio(ctr * weights, labels * weights)


def ranks(answers: Array, negatives: Array, random: np.random.Generator) -> Array:
    """Each answer's place among its negatives, from 1, with ties broken at random.

    Takes scores, [events] and [events, negatives]. A NaN is no negative.
    """
    higher = np.sum(negatives > answers[:, None], axis=1)
    tied = np.sum(negatives == answers[:, None], axis=1)
    return 1 + higher + random.integers(0, tied + 1)


def hit_rate_terms(ranks: Array, cutoff: int = 10, weights: Array | None = None) -> Ratio:
    return Ratio.mean(ranks <= cutoff, weights)


def hit_rate(ranks: Array, cutoff: int = 10) -> float:
    return hit_rate_terms(ranks, cutoff).value


def ndcg_terms(ranks: Array, cutoff: int = 10, weights: Array | None = None) -> Ratio:
    return Ratio.mean((ranks <= cutoff) / np.log2(ranks + 1), weights)


def ndcg(ranks: Array, cutoff: int = 10) -> float:
    return ndcg_terms(ranks, cutoff).value
