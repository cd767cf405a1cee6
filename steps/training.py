"""The training step: keyed timelines in, an unpublished version out.

It searches first: it trains without the newest events, until they stop being predicted better. Then
it refits from the start on all the events, for the number of epochs that was best.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.embedding_store.table import Table
from a2dcdr.evaluation.report import by_domain
from a2dcdr.evaluation.scoring import Scorer
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.export import export
from a2dcdr.model.features import blank_events, event_keys
from a2dcdr.model.items import item_table
from a2dcdr.model.objective import Step
from a2dcdr.model.sampler import Sampler
from a2dcdr.model.trainer import Trainer
from a2dcdr.model.working_set import WorkingSet, read_chunk
from a2dcdr.progress import track
from a2dcdr.steps.checkpoint import Checkpoint
from a2dcdr.steps.plan import Ledger, Plan
from a2dcdr.steps.validation import best_epoch, has_peaked, logit_correction, validation_figures

logger = logging.getLogger(__name__)

# A small log gets smaller batches, so that an epoch is still worth validating.
_MIN_STEPS_PER_EPOCH = 128
_MIN_BATCH = 64


def train(plan: Plan, chunks: Iterable[KeyedTimelines], out: VersionFiles, root: Root) -> None:
    checkpoint = Checkpoint(root.path, plan)
    with tempfile.TemporaryDirectory() as scratch:
        training = Training(plan, chunks, Path(scratch))
        training.run(checkpoint, root.path / "tensorboard" / checkpoint.run)
    training.save(out)
    checkpoint.discard()


class Training:
    def __init__(self, plan: Plan, chunks: Iterable[KeyedTimelines], scratch: Path) -> None:
        description, schema = plan.description, plan.description.events
        self.plan, self.settings = plan, description.settings
        fallbacks = event_keys(schema, blank_events(schema)).numpy()
        self.working = working = WorkingSet.gather(chunks, fallbacks, scratch)
        self.items = item_table(schema, pq.read_table(plan.catalogue))
        self.trainer = Trainer(description, len(working.counts))
        self.sampler = Sampler(description, working, self.items)
        self.scorer = Scorer(
            description, working.index, working.counts, self.items, self.trainer.predict
        )
        small_batch = max(_MIN_BATCH, working.events // _MIN_STEPS_PER_EPOCH)
        self.batch_size = min(self.settings.training.batch_size, small_batch)

    def run(self, checkpoint: Checkpoint, curves: Path) -> None:
        trainer, untrained = self.trainer, self.trainer.state()
        progress, state = checkpoint.load()
        trainer.restore(state)
        if state:
            logger.info("Resuming from the checkpoint of an interrupted run.")
        del state

        qualities = progress.qualities
        while len(qualities) < self.settings.training.max_epochs and not has_peaked(qualities):
            epoch = len(qualities) + 1
            self._epoch(epoch, self.plan.validation_since, f"Epoch {epoch}")
            figures = validation_figures(self._validation_predictions())
            logger.info("Epoch %d: validation quality %.4f.", epoch, figures["quality"])
            self._record(curves / "search", epoch, figures)
            qualities.append(figures["quality"])
            checkpoint.save(progress, trainer.state())

        epochs = best_epoch(qualities)
        logger.info(
            "Refitting on all %s training events, to epoch %d.", f"{self.working.events:,}", epochs
        )
        if not progress.refitted:
            trainer.restore(untrained)
        del untrained
        for epoch in range(progress.refitted + 1, epochs + 1):
            self._epoch(epoch, self.plan.eval_since, f"Refit {epoch} of {epochs}")
            self._record(curves / "refit", epoch, {})
            progress.refitted = epoch
            checkpoint.save(progress, trainer.state())
        if any(domain.has_skips for domain in self.plan.description.events.domains):
            self._calibrate()
        trainer.settle()

    def steps(self, epoch: int, until: int) -> Iterator[Step]:
        """One epoch over the events before `until`, holding one chunk in memory at a time.

        Each step is prepared on another thread while the one before it is taken.
        """
        steps = self._steps(epoch, until)
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, steps, None)
            while step := coming.result():
                coming = thread.submit(next, steps, None)
                yield step

    def _steps(self, epoch: int, until: int) -> Iterator[Step]:
        random = np.random.default_rng([self.settings.seed, epoch])
        for number in random.permutation(len(self.working.chunks)):
            chunk = read_chunk(self.working.chunks[number])
            for group in chunk.scoring(chunk.timestamp < until).groups(self.batch_size, random):
                yield self.sampler.step(group, random)

    def _epoch(self, epoch: int, until: int, title: str) -> None:
        sized = ((step, len(step.batch.slot)) for step in self.steps(epoch, until))
        for step in track(sized, title, self.working.events):
            self.trainer.step(step)

    def _validation_predictions(self) -> pa.Table:
        parts = []
        for chunk in map(read_chunk, self.working.chunks):
            parts.append(
                self.scorer.score(chunk.scoring(chunk.timestamp >= self.plan.validation_since))
            )
        return pa.concat_tables(parts)

    def _record(self, folder: Path, epoch: int, figures: dict[str, float]) -> None:
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default(step=epoch):
            for group, values in [("loss", self.trainer.mean_losses()), ("validation", figures)]:
                for name, value in values.items():
                    tf.summary.scalar(f"{group}/{name}", value)
        writer.close()

    def _calibrate(self) -> None:
        parts = by_domain(self._validation_predictions())
        for number, domain in enumerate(self.plan.description.events.domains):
            if domain.has_skips and domain.name in parts:
                label, ctr = (parts[domain.name][name].to_numpy() for name in ("label", "ctr"))
                self.trainer.served.calibration[number].assign([logit_correction(label, ctr)])

    def save(self, out: VersionFiles) -> None:
        rows, keys = self.trainer.model.rows, self.working.index.table.keys
        export(self.trainer.served, self.plan.description, out.dense)
        state = self.trainer.state()
        del state[rows.lag.name]
        Table(keys, state.pop(rows.values.name)).save(out.rows)
        Table(keys, np.column_stack([self.working.counts, self.working.last_seen])).save(out.counts)
        self.items.save(out.items)
        np.savez(out.training_state, **state)
        shutil.copyfile(self.plan.catalogue, out.catalogue)
        out.description.write_bytes(self.plan.description.model_dump_json(indent=2).encode())
        ledger = self.plan.model_dump_json(include=set(Ledger.model_fields), indent=2)
        out.ledger.write_bytes(ledger.encode())
