"""How the steps' results are kept in TFX artifacts."""

import json
from dataclasses import asdict
from pathlib import Path

from tfx.types import Artifact

from a2dcdr.copies import fetched
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.publishing import Outcome

PLAN_FILE = "plan.json"
JUDGEMENT_FILE = "judgement.json"
OUTCOME_FILE = "outcome.json"


class RunPlan(Artifact):
    """A plan with its files, or the outcome of a run that has nothing to train."""

    TYPE_NAME = "a2dcdr.RunPlan"


def read_plan(uri: str, files: bool = False) -> Plan:
    """With `files`, the plan's folder is on this machine."""
    plan = Plan.model_validate_json(fetched(f"{uri}/{PLAN_FILE}").read_bytes())
    return plan.model_copy(update={"folder": fetched(uri)}) if files else plan


def write_outcome(outcome: Outcome, folder: Path) -> None:
    (folder / OUTCOME_FILE).write_text(json.dumps(asdict(outcome), indent=2))


def read_outcome(uri: str) -> Outcome:
    return Outcome(**json.loads(fetched(f"{uri}/{OUTCOME_FILE}").read_bytes()))


def model_files(plan: Plan, folder: Path) -> VersionFiles:
    """The dense SavedModel is where TFX's tools look for it in a Model artifact."""
    return Root(plan.root).unpublished(folder, dense="Format-Serving")
