"""Finds features that all but give away the label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.cells import NUMBER
from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.data_tools.survey import Survey
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings

_MAX_HONEST_AUC = 0.95
_FEWEST_OF_A_CLASS = 10
_MOST_OF_A_CLASS = 50_000
_QUANTILES = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class Leak:
    feature: str
    domain: str
    auc: float

    def __str__(self) -> str:
        return (
            f'{self.feature} all but gives away the label: in "{self.domain}" it has an AUC of '
            f"{self.auc:.3f} by itself. If it is known only after the impression, as watch time "
            "is, a model of it would test well and rank badly: take it out of the features. "
            f"If it is known before, add --set trusted_features={self.feature}."
        )


def check_leaks(found: Survey, settings: LogSettings) -> None:
    for leak in find_leaks(found, settings):
        raise UserError(str(leak))


def find_leaks(found: Survey, settings: LogSettings) -> Iterator[Leak]:
    """Learns each value's click rate from half of the users, and tries it on the other half.

    Ids that are seen once say nothing about another user's events, so they score 0.5.
    """
    named = (*settings.item_features, *settings.context_features)
    names = [name for name in named if name not in settings.trusted_features]
    for domain in sorted(found.first_events) if names else ():
        events = _labelled(found.sample, domain)
        clicked = events["label"].to_numpy() == 1
        by_user = events["user_hash"].to_numpy() % 2 == 0
        for half in (by_user, np.arange(len(events)) % 2 == 0):  # A log may have few users.
            if np.bincount(2 * half + clicked, minlength=4).min() >= _FEWEST_OF_A_CLASS:
                break
        else:
            continue
        for name in names:
            auc = max(
                np.mean(
                    [
                        _auc(groups(events[name], clicked, part), clicked, part)
                        for part in (half, ~half)
                    ]
                )
                for groups in (_values, _ranges)
            )
            # The widest that an AUC's standard error can be.
            noise = np.sqrt(auc * (1 - auc) / np.bincount(clicked).min())
            if auc - noise > _MAX_HONEST_AUC:
                yield Leak(name, domain, float(auc))


def _labelled(sample: pa.Table, domain: str) -> pa.Table:
    """Thinning each class by itself keeps rare clicks, and leaves the AUC as it is."""
    parts, random = [], np.random.default_rng(0)
    for label in (0, 1):
        chosen = pc.and_(pc.equal(sample["domain"], domain), pc.equal(sample["label"], label))
        rows = np.flatnonzero(chosen.fill_null(False).to_numpy())
        parts.append(random.permutation(rows)[:_MOST_OF_A_CLASS])
    return sample.take(np.concatenate(parts))


def _values(column: pa.ChunkedArray, clicked: Array, learned: Array) -> Array:
    return codes(column)


def _ranges(column: pa.ChunkedArray, clicked: Array, learned: Array) -> Array:
    """Cuts numbers at each class's quantiles. Blanks are one group, and other texts another."""
    texts = pc.replace_substring(column, ",", ".")
    is_number = pc.match_substring_regex(texts, NUMBER)
    numbers = pc.if_else(is_number, texts, "nan").cast(pa.float64()).to_numpy()
    classes = [numbers[learned & (clicked == c) & np.isfinite(numbers)] for c in (False, True)]
    edges = [np.quantile(each, _QUANTILES, method="lower") for each in classes if len(each)]
    cuts = np.unique(np.concatenate([[], *edges]))
    # A cut is a group of its own, since a watch time of exactly 0 is unlike one of 0.1.
    ranges = np.searchsorted(cuts, numbers, "left") + np.searchsorted(cuts, numbers, "right")
    return np.where(is_number.to_numpy(), ranges + 2, pc.equal(column, "").to_numpy())


def _auc(groups: Array, clicked: Array, learned: Array) -> float:
    """How well the groups' click rates in the `learned` rows order the other rows."""
    size = groups.max() + 1
    clicks, events = (
        np.bincount(groups[rows], minlength=size) for rows in (learned & clicked, learned)
    )
    rates = (clicks + clicked[learned].mean()) / (events + 1)
    levels, level = np.unique(rates[groups[~learned]], return_inverse=True)
    positives, negatives = (
        np.bincount(level[clicked[~learned] == c], minlength=len(levels)) for c in (True, False)
    )
    below = np.cumsum(negatives) - negatives / 2
    return float(positives @ below / (positives.sum() * negatives.sum()))
