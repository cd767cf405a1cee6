"""An online experiment's lift in click rate, tested with the user as the unit.

An arm's click rate is a ratio of sums over users. The delta method turns its logarithm into a mean
of one number for each user, and Welch's t-test compares those numbers between arms. A test on
impressions would take one user's clicks for independent, and find lifts that are not there.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.data_tools.schema import Domain, EventSchema
from a2dcdr.errors import UserError
from a2dcdr.evaluation.comparison import MIN_USERS, finding
from a2dcdr.evaluation.metrics import Ratio
from a2dcdr.evaluation.numbering import Numbering
from a2dcdr.evaluation.report import defined, weights_of
from a2dcdr.evaluation.slices import MISSING, Categories, Dimension, breakdown

_MAX_ARMS = 20
_MAX_CROSSED_SHARE = 0.05
_MIN_CLICKING_USERS = 10


class Arms:
    """Gathers an experiment's events, some users at a time, and keeps only numbers for each."""

    def __init__(self, column: str, schema: EventSchema) -> None:
        self._column, self._schema, self._arms = column, schema, Categories(column)
        self._numbering = Numbering(schema)
        self._pieces: list[pa.Table] = []

    def add(self, events: pa.Table) -> None:
        if len(events):
            self._pieces.append(pa.table(self._numbering.columns(events)))
            self._arms.add(events[self._column])

    def experiment(self, control: str | None) -> dict[str, Any]:
        events = pa.concat_tables(self._pieces).combine_chunks()
        return experiment(events, self._schema.domains, self._arms.dimension(), control)


def experiment(
    events: pa.Table, domains: Sequence[Domain], arms: Dimension, control: str | None = None
) -> dict[str, Any]:
    """Each arm's click rate and its lift over the control's, overall and by domain.

    An event's `domain` is its place among `domains`.
    """
    users, label, weights = codes(events["user_id"]), events["label"].to_numpy(), weights_of(events)
    by_domain = Dimension([domain.name for domain in domains], events["domain"].to_numpy())
    assigned = np.array([name != MISSING for name in arms.names])[arms.numbers]
    crossed = _in_several_arms(users, arms.numbers, assigned)
    has_skips = np.array([domain.has_skips for domain in domains])
    rows = np.flatnonzero(assigned & ~crossed[users] & has_skips[by_domain.numbers])
    if assigned.any() and not len(rows):
        raise UserError("An experiment compares click rates, so it needs a domain with skips.")
    names = sorted(arms.names[number] for number in np.unique(arms.numbers[rows]))
    control = _control(names, control)

    def by_arm(rows: Array) -> dict[str, Any]:
        totals = {name: Ratio(np.zeros(0), np.zeros(0)) for name in names}
        for name, part in arms.split(rows):
            impressions = np.bincount(users[part], weights[part])
            clicks = np.bincount(users[part], weights[part] * label[part])
            totals[name] = Ratio(clicks[impressions > 0], impressions[impressions > 0])
        figures = {
            name: {"users": len(arm.numerator), "click_rate": defined(arm.value)}
            | ({} if name == control else lift(arm, totals[control]))
            for name, arm in totals.items()
        }
        return {"events": len(rows), "arms": {control: figures[control], **figures}}

    return {
        "control": control,
        "events_without_arm": int(np.sum(~assigned)),
        "users_in_several_arms": int(crossed.sum()),
        **breakdown(by_arm, by_domain, rows),
    }


def lift(treated: Ratio, control: Ratio) -> dict[str, Any]:
    """Takes each user's clicks and impressions. A lift of 0.02 is a click rate 2% higher."""
    interval, p_value = None, None
    if all(
        len(clicks) >= MIN_USERS and np.count_nonzero(clicks) >= _MIN_CLICKING_USERS
        for clicks, _ in (treated, control)
    ):
        test = stats.ttest_ind(_log_rates(treated), _log_rates(control), equal_var=False)
        if (p_value := defined(test.pvalue)) is not None:
            interval = np.expm1(test.confidence_interval()).tolist()
    return {
        "lift": defined(treated.value / control.value - 1) if control.value else None,
        "interval": interval,
        "p_value": p_value,
        "finding": finding(interval),
    }


def _log_rates(arm: Ratio) -> Array:
    """One number for each user, whose mean is the log of the click rate and has its variance."""
    clicks, impressions = arm
    return np.log(arm.value) + (clicks - arm.value * impressions) / clicks.mean()


def _in_several_arms(users: Array, arms: Array, assigned: Array) -> Array:
    """Marks such users. A few are usual, but many mean that users were not what was randomised."""
    some_arm = np.full(users.max() + 1, -1)
    some_arm[users[assigned]] = arms[assigned]
    crossed = np.bincount(users, assigned & (arms != some_arm[users])) > 0
    if crossed.sum() > _MAX_CROSSED_SHARE * np.sum(some_arm >= 0):
        raise UserError(
            f"{crossed.sum():,} of {np.sum(some_arm >= 0):,} users are in more than one arm, but "
            "the test needs each user kept in one. Check --arm, and set --since to the "
            "experiment's start."
        )
    return crossed


def _control(arms: list[str], chosen: str | None) -> str:
    listed = ", ".join(arms)[:200] or "none"
    if not 2 <= len(arms) <= _MAX_ARMS:
        raise UserError(f"Expected 2 to {_MAX_ARMS} arms in the --arm column, got {listed}.")
    if chosen is None:
        return next((arm for arm in arms if arm.casefold() == "control"), arms[0])
    if chosen not in arms:
        raise UserError(f'There is no arm "{chosen}" to be the control. The arms are {listed}.')
    return chosen
