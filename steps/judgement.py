"""The evaluation step: score the held-out events with the new model and the serving one."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.evaluation.gate import judge
from a2dcdr.evaluation.report import report
from a2dcdr.evaluation.scoring import VersionScorer
from a2dcdr.model.version import Version
from a2dcdr.steps.plan import Ledger


def judgement(
    held_out: Iterable[pa.RecordBatch], candidate: VersionFiles, root: Root
) -> tuple[dict[str, Any], pa.Table]:
    """Returns the `gate`'s verdict with the new model's `metrics`, and that model's predictions."""
    new = Version(candidate)
    scorers = [VersionScorer(new)]
    if serving := root.status()["serving"]:
        scorers.append(VersionScorer(Version(root.version(serving)), new.items))
    scored = [[scorer.score(timelines) for scorer in scorers] for timelines in held_out]
    ours, *theirs = map(pa.concat_tables, zip(*scored, strict=True))
    judged, rival = ours, None
    if serving:
        # On events that it trained on, the serving model would look better than it is.
        fair = ~Ledger.of(root.version(serving)).covers(ours)
        judged, rival = ours.filter(fair), theirs[0].filter(fair)
    verdict = judge(judged, rival, new.schema.domain_names, new.description.settings.gate)
    return {"gate": asdict(verdict), "metrics": report(ours)}, ours
