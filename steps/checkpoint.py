"""Training's state after its latest epoch, kept in the root so that a killed run can resume."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.root import Root
from a2dcdr.steps.plan import Plan

FORMAT = 2


class Progress(BaseModel):
    """Each finished epoch's `phase`, `epoch`, losses and validation figures."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    curves: list[dict[str, Any]] = []

    def phase(self, name: str) -> list[dict[str, Any]]:
        return [point for point in self.curves if point["phase"] == name]


class Checkpoint:
    """A root has one. Only a run of the same events and settings takes it up."""

    def __init__(self, plan: Plan) -> None:
        self._path = Root(plan.root).path / ".a2dcdr-checkpoint.npz"
        sources = sorted(log.sha256 for log in plan.ledger.logs), plan.absorbed, plan.events
        run = [FORMAT, plan.description.model_dump_json(), plan.warm_start, plan.span, sources]
        self.run = hashlib.sha256(str(run).encode()).hexdigest()[:16]

    def load(self) -> tuple[Progress, dict[str, Array]]:
        """Without a checkpoint of this run, no progress and no state."""
        if self._path.exists():
            with np.load(self._path) as stored:
                if stored["run"] == self.run:
                    state = {name: stored[name] for name in stored.keys() - {"run", "progress"}}
                    return Progress.model_validate_json(stored["progress"].item()), state
        return Progress(), {}

    def save(self, progress: Progress, state: Mapping[str, Array]) -> None:
        draft = self._path.with_suffix(".draft.npz")
        np.savez(draft, run=self.run, progress=progress.model_dump_json(), **state)
        rename_durably(draft, self._path)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
