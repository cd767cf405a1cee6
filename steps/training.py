"""The training step: keyed timelines in, an unpublished version out.

A run that continues a version takes a fixed number of epochs over its new events. A first run
searches: it trains without the newest events, until they stop being predicted better. Then it
refits from the start on all the events, for the number of epochs that was best.
"""

import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.publisher import new_stamp
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.evaluation.report import by_domain
from a2dcdr.evaluation.scoring import Scorer
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.export import export
from a2dcdr.model.items import with_catalogue
from a2dcdr.model.objective import Step
from a2dcdr.model.parameter_servers import ParameterServers
from a2dcdr.model.sampler import Sampler
from a2dcdr.model.strategy import Strategy, mirrored, shared
from a2dcdr.model.tables import Tables, lazy_column
from a2dcdr.model.trainer import Trainer
from a2dcdr.model.working_set import WorkingSet, read_chunk
from a2dcdr.progress import track
from a2dcdr.settings import TrainingSettings
from a2dcdr.steps.checkpoint import Checkpoint, Progress
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.validation import best_epoch, has_peaked, logit_correction, validation_figures

logger = logging.getLogger(__name__)

# A small first log gets smaller batches, so that an epoch is still worth validating.
_MIN_STEPS_PER_EPOCH = 128
_MIN_BATCH = 64
_MAX_ROUNDING_EFFECT = 0.0005


def train(plan: Plan, chunks: Iterable[KeyedTimelines], out: VersionFiles) -> None:
    checkpoint, strategy = Checkpoint(plan), _strategy(plan.description.settings.training)
    with tempfile.TemporaryDirectory() as scratch, strategy.explaining_failures():
        training = Training(plan, chunks, Path(scratch), strategy)
        training.save(out, training.run(checkpoint))
    checkpoint.discard()


def _strategy(settings: TrainingSettings) -> Strategy:
    if settings.strategy == "parameter_servers":
        return ParameterServers(settings.cluster_timeout)
    return mirrored() if settings.strategy == "mirrored" else Strategy()


class Training:
    def __init__(
        self, plan: Plan, chunks: Iterable[KeyedTimelines], scratch: Path, strategy: Strategy
    ) -> None:
        self.plan, self.description = plan, plan.description
        self.settings = settings = plan.description.settings
        parent = Root(plan.root).version(plan.warm_start) if plan.warm_start else None
        tables = Tables.of(parent) if parent else Tables.empty(self.description)
        items = with_catalogue(tables.items, self.description.events, pq.read_table(plan.catalogue))
        expired = plan.days_ago(settings.retention.row_days)
        self.working = working = WorkingSet.gather(
            chunks, self.description, replace(tables, items=items), expired, scratch
        )
        self.trainer = Trainer(self.description, len(working.keys), strategy)
        self.replicas = strategy.replicas
        if self.replicas > 1:
            logger.info("Sharing each step among %d devices.", self.replicas)
        if parent:
            self.trainer.continue_from(parent, working.tables.rows, working.keys)
        self.sampler = Sampler(self.description, working)
        self.batch_size = settings.training.batch_size
        if not parent:
            small_batch = max(_MIN_BATCH, working.events // _MIN_STEPS_PER_EPOCH)
            self.batch_size = min(self.batch_size, small_batch)

    def run(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        trainer, events = self.trainer, f"{self.working.events:,}"
        untrained = {} if self.plan.warm_start else trainer.state()
        progress = checkpoint.load(self._resume)
        if self.plan.warm_start:
            epochs = self.settings.training.daily_epochs
            logger.info("Continuing version %d on %s events.", self.plan.warm_start, events)
        else:
            epochs = self._search(progress, checkpoint)
            logger.info("Refitting on all %s training events, to epoch %d.", events, epochs)
            if not progress.phase("refit"):
                trainer.restore(untrained)
                trainer.rows.reset()
        for epoch in range(len(progress.phase("refit")) + 1, epochs + 1):
            self._epoch(epoch, self.plan.eval_since, f"Epoch {epoch} of {epochs}")
            self._record(progress, checkpoint, "refit", {})
        predictions = self._validation_predictions()
        self._calibrate(predictions)
        if not self.plan.warm_start:
            self._choose_row_type(predictions)
        return progress.curves

    def _resume(self, state: Mapping[str, Array]) -> None:
        logger.info("Resuming from the checkpoint of an interrupted run.")
        self.trainer.restore(state)
        self.trainer.rows.restore(state)

    def _search(self, progress: Progress, checkpoint: Checkpoint) -> int:
        qualities = [point["validation/quality"] for point in progress.phase("search")]
        most, events = self.settings.training.max_epochs, self.working.events
        while len(qualities) < most and not has_peaked(qualities, events):
            epoch = len(qualities) + 1
            self._epoch(epoch, self.plan.validation_since, f"Epoch {epoch}")
            figures = validation_figures(self._validation_predictions())
            logger.info("Epoch %d: validation quality %.4f.", epoch, figures["quality"])
            qualities.append(figures["quality"])
            self._record(progress, checkpoint, "search", figures)
        return best_epoch(qualities)

    def steps(self, epoch: int, until: int) -> Iterator[list[Step]]:
        """One epoch over the events before `until`, holding one chunk in memory at a time.

        Each step, a part for each replica, is prepared on another thread during the one before.
        """
        steps = self._steps(epoch, until)
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, steps, None)
            while step := coming.result():
                coming = thread.submit(next, steps, None)
                yield step

    def _steps(self, epoch: int, until: int) -> Iterator[list[Step]]:
        random = np.random.default_rng([self.settings.seed, epoch])
        for number in random.permutation(len(self.working.chunks)):
            chunk = read_chunk(self.working.chunks[number])
            for group in chunk.scoring(chunk.timestamp < until).groups(self.batch_size, random):
                yield [self.sampler.step(part, random) for part in shared(group, self.replicas)]

    def _epoch(self, epoch: int, until: int, title: str) -> None:
        sized = ((step, sum(len(p.weights) for p in step)) for step in self.steps(epoch, until))
        for step in track(sized, title, self.working.events):
            self.trainer.step(*step)
        self.trainer.finish()

    def _validation_predictions(self, row_type: str = "float32") -> pa.Table:
        working, since = self.working, self.plan.validation_since
        predict, tables = partial(self.trainer.predict, row_type=row_type), working.tables
        scorer = Scorer(self.description, working.index, tables.counts, tables.items, predict)
        chunks = map(read_chunk, working.chunks)
        parts = [scorer.score(chunk.scoring(chunk.timestamp >= since)) for chunk in chunks]
        return pa.concat_tables(parts)

    def _record(
        self, progress: Progress, checkpoint: Checkpoint, phase: str, figures: dict[str, float]
    ) -> None:
        groups = {"loss": self.trainer.mean_losses(), "validation": figures}
        point = {f"{g}/{name}": value for g in groups for name, value in groups[g].items()}
        epoch, folder = len(progress.phase(phase)) + 1, Root(self.plan.root).path / "tensorboard"
        writer = tf.summary.create_file_writer(str(folder / checkpoint.run / phase))
        with writer.as_default(step=epoch):
            for name, value in point.items():
                tf.summary.scalar(name, value)
        writer.close()
        progress.curves.append({"phase": phase, "epoch": epoch, **point})
        checkpoint.save(progress, chain(self.trainer.state().items(), self.trainer.rows.state()))

    def _calibrate(self, predictions: pa.Table) -> None:
        parts, levels = by_domain(predictions), self.trainer.served.calibration
        for number, domain in enumerate(self.description.events.domains):
            if domain.has_skips and domain.name in parts:
                label, ctr, weight = (
                    parts[domain.name][n].to_numpy() for n in ("label", "ctr", "weight")
                )
                shift = logit_correction(label, ctr, weight, continued=bool(self.plan.warm_start))
                levels[number].assign(levels[number] + shift)

    def _choose_row_type(self, exact: pa.Table) -> None:
        """Later runs keep to the choice, as they share this one's rows."""
        before, after = map(validation_figures, (exact, self._validation_predictions("float16")))
        moves = [abs(before[name] - after[name]) for name in before if name.startswith("auc/")]
        if any(move > _MAX_ROUNDING_EFFECT for move in moves):
            logger.info("Keeping float32 rows: float16 would move the validation AUC.")
            self.description = self.description.model_copy(update={"row_type": "float32"})

    def save(self, out: VersionFiles, curves: list[dict[str, Any]]) -> None:
        trainer, working, stamp = self.trainer, self.working, new_stamp()
        out.folder.mkdir(parents=True)
        out.stamp_file.write_text(str(stamp))
        export(trainer.served, self.description, stamp, out.dense)
        trained = working.tables.rows.updated(
            working.keys,
            values=lazy_column(partial(trainer.served_rows, row_type=self.description.row_type)),
            squares=lazy_column(lambda positions: trainer.rows.squares.read(positions).numpy()),
            stamp=np.full(len(working.keys), stamp, np.uint32),
        )
        tables = replace(working.tables, rows=trained)
        tables.within(self.settings.retention.max_rows, working.index.fallback_keys).save(out)
        state: dict[str, Any] = trainer.state()
        np.savez(out.training_state, **state)
        out.curves.write_text(json.dumps(curves))
        out.description.write_bytes(self.description.model_dump_json(indent=2).encode())
        out.ledger.write_bytes(self.plan.ledger.model_dump_json(indent=2).encode())
