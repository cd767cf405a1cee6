"""Training's state after its latest epoch, kept in the root so that a killed run can resume."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import rename_durably
from a2dcdr.steps.plan import Plan

FORMAT = 1


class Progress(BaseModel):
    """`qualities` holds each search epoch's validation result. `refitted` counts the refit's."""

    qualities: list[float] = []
    refitted: int = 0


class Checkpoint:
    """A root has one. Only a run of the same events and settings takes it up."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._path = folder / ".a2dcdr-checkpoint.npz"
        run = [FORMAT, plan.description.model_dump_json(), sorted(log.sha256 for log in plan.logs)]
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
