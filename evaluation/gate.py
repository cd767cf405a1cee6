"""The gate: whether a new model may replace the serving one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from a2dcdr.data_tools.ragged import codes
from a2dcdr.evaluation.metrics import auc_with_influence, standard_error
from a2dcdr.evaluation.report import Impressions, by_domain, weights_of
from a2dcdr.settings import GateSettings

_MARGIN = 2.0  # standard errors
_MIN_OF_EACH_CLASS = 20


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["passed", "refused", "too_few_events"]
    publish: bool
    reason: str


def judge(
    candidate: pa.Table, serving: pa.Table | None, domains: Sequence[str], settings: GateSettings
) -> Verdict:
    """Takes both models' predictions for the same held-out events, in the same order."""
    rivals = {} if serving is None else by_domain(serving)
    passes, failures = {}, []
    for name, predictions in by_domain(candidate).items():
        event, label, ctr = Impressions.of(predictions)
        rarer_class = min(label.sum(), len(label) - label.sum())
        if len(predictions) < settings.min_events or rarer_class < _MIN_OF_EACH_CLASS:
            continue
        users = codes(predictions["user_id"])[event]
        weights = weights_of(predictions)[event]
        auc, influence = auc_with_influence(label, ctr, weights)
        finding = f"AUC {auc:.4f} in {name}"
        if settings.min_auc is not None:
            if not auc >= settings.min_auc:
                failures.append(f"{finding} is below the floor of {settings.min_auc}")
        elif not auc - _MARGIN * standard_error(influence, users) > 0.5:
            failures.append(f"{finding} is not clearly above chance")
        if name in rivals:
            theirs = Impressions.of(rivals[name]).ctr
            rival, rival_influence = auc_with_influence(label, theirs, weights)
            noise = _MARGIN * standard_error(influence - rival_influence, users)
            if auc < rival - settings.tolerance - noise:
                failures.append(f"{finding} is below the serving model's {rival:.4f}")
        passes[name] = finding
    if failures:
        return Verdict("refused", False, "; ".join(failures))
    if not passes:
        reason = (
            f"{len(candidate):,} held-out events are too few to judge: a domain needs "
            f"{settings.min_events:,}, with {_MIN_OF_EACH_CLASS} clicks and as many skips"
        )
        return Verdict("too_few_events", serving is None, reason)
    findings = (passes.get(name, f"too few held-out events to judge {name}") for name in domains)
    return Verdict("passed", True, "; ".join(findings))
