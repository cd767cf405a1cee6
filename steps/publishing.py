"""The last step: publish a model that the gate let through, and store its users' histories."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa

from a2dcdr.data_tools.timelines import flatten
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.steps.plan import Plan
from a2dcdr.times import to_iso


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `version` is None if nothing was published, and `gate` says why."""

    version: int | None
    gate: dict[str, Any]
    metrics: dict[str, Any]


def publish(
    plan: Plan,
    model: VersionFiles,
    judged: dict[str, Any],
    latest: Iterable[pa.RecordBatch],
    root: Root,
) -> Outcome:
    """Takes the timelines of the `latest` split. The caller holds the root's lock."""
    if not judged["gate"]["publish"]:
        return Outcome(None, **judged)
    events = (flatten(timelines)[0] for timelines in latest)
    root.histories.add(events, plan.features, plan.description.settings.model.history_limit)
    summary = {
        "published": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "first_event": to_iso(plan.first_event),
        "eval_since": to_iso(plan.eval_since),
        "last_event": to_iso(plan.last_event),
        **judged,
    }
    return Outcome(root.publish(model, summary), **judged)
