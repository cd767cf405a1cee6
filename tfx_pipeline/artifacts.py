"""How the steps' results are kept in TFX artifacts."""

from pathlib import Path

from tfx.types import Artifact

from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.steps.plan import Plan

PLAN_FILE = "plan.json"
JUDGEMENT_FILE = "judgement.json"
OUTCOME_FILE = "outcome.json"


class RunPlan(Artifact):
    TYPE_NAME = "a2dcdr.RunPlan"


def read_plan(uri: str) -> Plan:
    return Plan.model_validate_json(Path(uri, PLAN_FILE).read_bytes())


def model_files(plan: Plan, uri: str | Path) -> VersionFiles:
    """The dense SavedModel is where TFX's tools look for it in a Model artifact."""
    return Root(plan.root).unpublished(Path(uri), dense="Format-Serving")
