"""An evaluation's scores, gathered some users at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.timelines import cut
from a2dcdr.errors import UserError
from a2dcdr.evaluation.comparison import Rival
from a2dcdr.evaluation.explanation import TimelineSample
from a2dcdr.evaluation.findings import findings_of
from a2dcdr.evaluation.numbering import Numbering
from a2dcdr.evaluation.scoring import SAMPLED_COLUMNS
from a2dcdr.evaluation.slices import Slicer
from a2dcdr.steps.contestants import Contestant
from a2dcdr.steps.evaluated_log import in_pieces
from a2dcdr.steps.predictions_file import PredictionsFile

_SCORING_THREADS = 2  # One prepares a batch in Python while TensorFlow runs the other's.


class Scores:
    """Keeps only numbers for each event: no ids.

    Events from before `measured_since` are scored for the file alone.
    """

    def __init__(
        self,
        models: Sequence[Contestant],
        slicer: Slicer,
        file: PredictionsFile | None,
        measured_since: int,
    ) -> None:
        self.sample = TimelineSample()
        self._models, self._slicer, self._file = models, slicer, file
        self._measured_since, self._left_out = measured_since, 0
        self._numbering = Numbering(models[0].version.schema)
        self._predictions: list[list[pa.Table]] = [[] for _ in models]
        self._trained_on: list[Array] = []  # each shard's [models, events]

    def add(self, events: pa.Table, wanted: Array) -> None:
        """Takes all of some users' events, in order."""
        model = self._models[0]
        left_out = wanted & (events["timestamp"].to_numpy() < self._measured_since)
        self._left_out += int(left_out.sum())
        with ThreadPoolExecutor(_SCORING_THREADS) as threads:
            if self._file and left_out.any():
                for predictions in threads.map(model.score, self._timelines(events, left_out)):
                    self._file.add(predictions)
            if not (measured := wanted & ~left_out).any():
                return
            pieces = self._timelines(events, measured)
            jobs = [threads.map(each.score, pieces) for each in self._models]
            for timelines in pieces:
                self._slicer.add(timelines)
                self.sample.add(timelines)
            scored = [pa.concat_tables(job) for job in jobs]
        if self._file:
            self._file.add(scored[0])
        self._keep(events.filter(measured), scored)

    def findings(self) -> dict[str, Any]:
        ours, *theirs = (pa.concat_tables(kept).combine_chunks() for kept in self._predictions)
        self._predictions.clear()
        dimensions = self._slicer.dimensions(ours["user_id"].to_numpy())
        trained_on = np.hstack(self._trained_on)
        rival = None
        if theirs:
            other, fair = self._models[1], np.asarray(~trained_on.any(axis=0))
            if not fair.any():
                raise UserError(
                    "Every event is from a period that one of the models trained on, so they "
                    "cannot be compared fairly. Give a later log."
                )
            rival = Rival(other.name, theirs[0], fair, other.own_domain_baseline)
        return findings_of(ours, dimensions, rival) | {
            "events_in_training_period": int(trained_on[0].sum()),
            "training_events_left_out": self._left_out,
        }

    def _timelines(self, events: pa.Table, scored: Array) -> list[pa.RecordBatch]:
        limit = max(each.settings.model.history_limit for each in self._models)
        domains = self._models[0].version.schema.domain_names
        return in_pieces(cut(events, domains, limit, scorable=scored))

    def _keep(self, events: pa.Table, scored: Sequence[pa.Table]) -> None:
        shared = self._numbering.columns(events)
        for kept, table in zip(self._predictions, scored, strict=True):
            kept.append(
                pa.table(shared | {name: table[name] for name in ("ctr", *SAMPLED_COLUMNS)})
            )
        self._trained_on.append(np.stack([model.ledger.covers(events) for model in self._models]))
