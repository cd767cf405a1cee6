"""Bounds on metrics, by which a scheduler learns that a model has gone bad."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from a2dcdr.data_tools.schema import EventSchema, unknown_domain
from a2dcdr.errors import UserError

_WITH_SKIPS = ("events", "auc", "gauc", "log_loss", "calibration")
_WITHOUT_SKIPS = ("events", "auc", "gauc", "hr@10", "ndcg@10")


@dataclass(frozen=True)
class Threshold:
    domain: str
    metric: str
    kind: Literal["minimum", "maximum"]
    bound: float

    def check(self, domains: Mapping[str, Mapping[str, Any]]) -> tuple[bool, str]:
        """A metric that cannot be computed fails: a feed that went silent must not pass."""
        value = domains.get(self.domain, {"events": 0}).get(self.metric)
        bound = f"the {self.kind} of {self.bound:g}"
        if value is None:
            return False, f"{self.metric} in {self.domain} is undefined, so it misses {bound}"
        met = value >= self.bound if self.kind == "minimum" else value <= self.bound
        figure = f"{self.metric} {round(value, 4):,} in {self.domain}"
        return met, f"{figure} {'meets' if met else 'misses'} {bound}"


def parse_thresholds(
    kind: Literal["minimum", "maximum"], bounds: Mapping[str, float | str], schema: EventSchema
) -> list[Threshold]:
    """`auc` bounds every domain that has that metric, and `video.auc` one domain."""
    offered = {d.name: _WITH_SKIPS if d.has_skips else _WITHOUT_SKIPS for d in schema.domains}
    thresholds = []
    for name, text in bounds.items():
        domain, _, metric = name.rpartition(".")
        if domain and domain not in offered:
            raise unknown_domain(domain, schema.domain_names)
        domains, metric = [domain] if domain else list(offered), metric.lower()
        known = dict.fromkeys(each for domain in domains for each in offered[domain])
        if metric not in known:
            raise UserError(f'Expected a {kind} for one of {", ".join(known)}, got "{name}".')
        try:
            bound = float(text)
        except ValueError:
            bound = math.nan
        if not math.isfinite(bound):
            raise UserError(f'Expected a number as the {kind} of {name}, got "{text}".')
        thresholds += [Threshold(d, metric, kind, bound) for d in domains if metric in offered[d]]
    return thresholds


def check_thresholds(
    thresholds: Sequence[Threshold], domains: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """Whether all were `met`, with the `reason`: those that were missed, or else all of them."""
    checks = [threshold.check(domains) for threshold in thresholds]
    all_met = all(met for met, _ in checks)
    return {"met": all_met, "reason": "; ".join(text for met, text in checks if met == all_met)}
