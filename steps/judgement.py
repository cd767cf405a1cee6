"""The evaluation step: score the held-out events with the new model and the serving one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.embedding_store.root import Root
from a2dcdr.evaluation.comparison import Rival
from a2dcdr.evaluation.gate import Verdict, judge
from a2dcdr.evaluation.report import report
from a2dcdr.evaluation.scoring import VersionScorer
from a2dcdr.model.spans import fingerprints, read_marks
from a2dcdr.model.version import Version
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.reporting import write_run_report


def scorers(new: Version, plan: Plan) -> list[VersionScorer]:
    """Of the new model, and of the serving one if there is one."""
    serving = [Version(Root(plan.root).version(plan.serving))] if plan.serving else []
    return [VersionScorer(version, new.items) for version in (new, *serving)]


def judgement(
    held_out: Iterable[pa.RecordBatch],
    scored: Iterable[Sequence[pa.Table]],
    new: Version,
    plan: Plan,
) -> dict[str, Any]:
    """Gives the `gate`'s verdict, `metrics` and `report`.

    `scored` has, for each piece of the held-out timelines, the predictions of each of `scorers`.
    """
    root = Root(plan.root)
    ours, *theirs = map(pa.concat_tables, zip(*scored, strict=True))
    fair, rival = np.ones(len(ours), bool), None
    if plan.serving:
        if not plan.warm_start:  # It would look better than it is on events that it trained on.
            fair = ~Ledger.of(root.version(plan.serving)).covers(ours)
        rival = Rival(f"version {plan.serving}", theirs[0], fair)

    def verdict_on(chosen: Array) -> Verdict:
        others = rival and rival.predictions.filter(chosen)
        return judge(
            ours.filter(chosen), others, new.schema.domain_names, new.description.settings.gate
        )

    verdict = verdict_on(fair)
    # An old day is held out together with newer events, whose good labels could cover for its own.
    own = np.isin(fingerprints(ours), read_marks(plan.span_files))
    if verdict.publish and not own.all() and (second := verdict_on(own)).outcome == "refused":
        verdict = second
    page = root.report(plan.span)
    write_run_report(page, held_out, new, ours, asdict(verdict), rival if fair.any() else None)
    location = f"{root.location}/{page.relative_to(root.path)}"
    return {"gate": asdict(verdict), "metrics": report(ours), "report": location}
