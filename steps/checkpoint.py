"""Training's state after its latest epoch, kept in the root so that a killed run can resume."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.root import Root
from a2dcdr.steps.plan import Plan

FORMAT = 3


class Progress(BaseModel):
    """Each finished epoch's `phase`, `epoch`, losses and validation figures."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    curves: list[dict[str, Any]] = []

    def phase(self, name: str) -> list[dict[str, Any]]:
        return [point for point in self.curves if point["phase"] == name]


class Checkpoint:
    """A root has one. A run of the same events and settings takes it up, under any strategy."""

    def __init__(self, plan: Plan) -> None:
        self._path = Root(plan.root).path / ".a2dcdr-checkpoint.npz"
        sources = sorted(log.sha256 for log in plan.ledger.logs), plan.absorbed, plan.events
        placement = {"settings": {"training": {"strategy", "cluster_timeout"}}}
        model = plan.description.model_dump_json(exclude=placement)
        run = [FORMAT, model, plan.warm_start, plan.span, sources]
        self.run = hashlib.sha256(str(run).encode()).hexdigest()[:16]

    def load(self, restore: Callable[[Mapping[str, Array]], None]) -> Progress:
        """Hands over the state of a checkpoint of this run, to be read an array at a time."""
        if self._path.exists():
            with np.load(self._path) as stored:
                if stored["run"] == self.run:
                    restore(stored)
                    return Progress.model_validate_json(stored["progress"].item())
        return Progress()

    def save(self, progress: Progress, state: Iterable[tuple[str, Array]]) -> None:
        """Writes what `np.savez` would, but holds one array at a time."""
        draft = self._path.with_suffix(".draft.npz")
        heading: dict[str, Any] = {"run": self.run, "progress": progress.model_dump_json()}
        with zipfile.ZipFile(draft, "w") as archive:
            for name, value in chain(heading.items(), state):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, value, allow_pickle=False)
        rename_durably(draft, self._path)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
