"""Exact metrics. Each gives NaN where it is undefined."""

import numpy as np

from a2dcdr.data_tools.ragged import Array, begins_run, run_start, to_offsets


def _placements(labels: Array, scores: Array, groups: Array | None = None) -> Array:
    """How many of the other class in its group each event is ordered correctly against.

    A tie counts as a half.
    """
    groups = np.zeros(len(labels), np.int8) if groups is None else groups
    order = np.lexsort((scores, groups))
    positive = labels[order].astype(bool)

    def extent(begins: Array) -> tuple[Array, Array]:
        return run_start(begins), np.append(np.flatnonzero(begins)[1:], len(begins))[
            begins.cumsum() - 1
        ]

    first, last = extent(begins_run(groups[order]))
    tie_first, tie_last = extent(begins_run(groups[order], scores[order]))
    positives, negatives = to_offsets(positive), to_offsets(~positive)
    below = (negatives[tie_first] + negatives[tie_last]) / 2 - negatives[first]
    above = positives[last] - (positives[tie_first] + positives[tie_last]) / 2
    placements = np.empty(len(labels))
    placements[order] = np.where(positive, below, above)
    return placements


def auc_with_influence(labels: Array, scores: Array) -> tuple[float, Array]:
    """AUC, and each event's contribution to its sampling error (DeLong's method)."""
    positives = int(np.sum(labels))
    negatives = len(labels) - positives
    if not positives or not negatives:
        return np.nan, np.full(len(labels), np.nan)
    placements, pairs = _placements(labels, scores), positives * negatives
    area = float(placements.sum() / (2 * pairs))
    return area, placements / pairs - area / np.where(labels, positives, negatives)


def auc(labels: Array, scores: Array) -> float:
    return auc_with_influence(labels, scores)[0]


def standard_error(influence: Array, users: Array) -> float:
    """Treats the user as the unit, since one user's events are not independent."""
    return float(np.sqrt(np.sum(np.bincount(users, influence) ** 2)))


def gauc(labels: Array, scores: Array, users: Array) -> float:
    """The mean of users' own AUCs, weighted by their impressions.

    Users are numbered from 0. Those with one class only have no AUC and are left out.
    """
    impressions, positives = np.bincount(users), np.bincount(users, labels)
    pairs = positives * (impressions - positives)
    judged = pairs > 0
    if not judged.any():
        return np.nan
    correct = np.bincount(users, _placements(labels, scores, users)) / 2
    return float(np.average(correct[judged] / pairs[judged], weights=impressions[judged]))


def log_loss(labels: Array, ctr: Array) -> float:
    likelihood = np.where(labels, ctr, 1 - ctr.astype(np.float64))
    return float(-np.mean(np.log(np.maximum(likelihood, 1e-12))))


def ranks(answers: Array, negatives: Array, random: np.random.Generator) -> Array:
    """Each answer's place among its negatives, from 1, with ties broken at random.

    Takes scores, [events] and [events, negatives]. A NaN is no negative.
    """
    higher = np.sum(negatives > answers[:, None], axis=1)
    tied = np.sum(negatives == answers[:, None], axis=1)
    return 1 + higher + random.integers(0, tied + 1)


def hit_rate(ranks: Array, cutoff: int = 10) -> float:
    return float(np.mean(ranks <= cutoff))


def ndcg(ranks: Array, cutoff: int = 10) -> float:
    return float(np.mean((ranks <= cutoff) / np.log2(ranks + 1)))
