"""The last step: publish a model that the gate let through, or keep its events for later."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.sources import Log
from a2dcdr.embedding_store.histories import from_timelines
from a2dcdr.embedding_store.manifest import Entry
from a2dcdr.embedding_store.publisher import publishing
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.errors import UserError
from a2dcdr.model.spans import read_marks
from a2dcdr.model.upgrade import upgraded
from a2dcdr.settings import Options, Settings
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.planning import NothingToTrain, make_plan
from a2dcdr.times import to_iso

_held: ContextVar[Root | None] = ContextVar("held", default=None)


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `version` is None if nothing was published, and `gate` says why."""

    version: int | None
    gate: dict[str, Any]
    metrics: dict[str, Any] = field(default_factory=dict)
    report: str | None = None


@contextmanager
def holding(location: str | Path) -> Iterator[Root]:
    """Locks a root, in today's format, unless the run that this step is part of already has."""
    if (root := _held.get()) and root.location == Root(location).location:
        yield root
        return
    root = upgraded(location)
    with root.lock():
        token = _held.set(root)
        try:
            yield root
        finally:
            _held.reset(token)


def begin(
    logs: Log | Sequence[Log],
    root: Root,
    settings: Settings,
    options: Options,
    store: str | None,
    folder: Path,
) -> Plan | Outcome:
    """Puts the root and the store in order, and plans a run, unless there is nothing to train."""
    with publishing(root, store):
        pass
    try:
        return make_plan(logs, root, settings, options, folder)
    except NothingToTrain as stop:
        return Outcome(None, stop.gate)


@contextmanager
def following(plan: Plan) -> Iterator[None]:
    """Holds the root for a step between `begin` and `publish`."""
    with holding(plan.root) as root:
        _check_current(plan, root)
        yield


def publish(
    plan: Plan,
    model: VersionFiles,
    judged: dict[str, Any],
    latest: Iterable[pa.RecordBatch],
    store: str | None,
) -> Outcome:
    """Takes the timelines of the `latest` split."""
    retention, gate = plan.description.settings.retention, judged["gate"]
    period = plan.ledger.periods[-1]
    entry = Entry(
        version=0,
        published=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        first_event=to_iso(period.first_event),
        eval_since=to_iso(plan.eval_since),
        last_event=to_iso(period.last_event),
        span=plan.span,
        new_events=plan.new_events,
        gate=gate,
        metrics=judged["metrics"],
    )
    with holding(plan.root) as root, publishing(root, store) as publisher:
        manifest = publisher.manifest
        if _is_settled(plan, model, gate["publish"], root):  # A scheduler may repeat a step.
            return Outcome(manifest.available[-1] if gate["publish"] else None, **judged)
        _check_current(plan, root)
        # Without an earlier model there is nothing for a bad day to spoil.
        if not gate["publish"] and not plan.warm_start:
            return Outcome(None, **judged)
        root.bring_in(plan.span_files.folder, root.span(plan.span).folder)
        manifest.last_span, manifest.keep = plan.span, retention.versions
        manifest.absorb(plan.absorbed, refused=gate["outcome"] == "refused")
        if not gate["publish"]:
            manifest.leave_unlearned(
                entry, "refused" if gate["outcome"] == "refused" else "waiting"
            )
            publisher.commit()
            return Outcome(None, **judged)
        histories = chain.from_iterable(from_timelines(each, plan.features) for each in latest)
        expired = plan.days_ago(retention.history_days)
        number = publisher.publish(model, entry, histories, expired, plan.options.switch)
    return Outcome(number, **judged)


def _check_current(plan: Plan, root: Root) -> None:
    manifest = root.manifest()
    if (manifest.serving, manifest.last_span + 1) != (plan.serving, plan.span):
        raise UserError(f"{root} has changed since this run began. Run it again from the start.")


def _is_settled(plan: Plan, model: VersionFiles, passed: bool, root: Root) -> bool:
    """Whether the root's last run is this one: it has its model, or has kept its events."""
    manifest = root.manifest()
    if manifest.last_span != plan.span or not manifest.versions:
        return False
    if manifest.versions[-1].span == plan.span:
        return root.version(manifest.versions[-1].version).stamp == model.stamp
    kept = root.span(plan.span)
    return not passed and np.array_equal(read_marks(kept), read_marks(plan.span_files))
