"""The training step: keyed timelines in, an unpublished version out."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.table import Table
from a2dcdr.evaluation import metrics
from a2dcdr.evaluation.report import by_domain
from a2dcdr.evaluation.scoring import Scorer
from a2dcdr.model.export import export
from a2dcdr.model.features import blank_events, event_keys
from a2dcdr.model.items import item_table
from a2dcdr.model.objective import Step
from a2dcdr.model.sampler import Sampler
from a2dcdr.model.trainer import Trainer
from a2dcdr.model.working_set import WorkingSet, read_chunk
from a2dcdr.progress import track
from a2dcdr.steps.plan import Ledger, Plan

logger = logging.getLogger(__name__)

_PATIENCE = 2
_MIN_STEPS_PER_EPOCH = 64
_MIN_BATCH = 64


def train(plan, chunks, out, logs) -> None:
    schema = plan.description.events
    with tempfile.TemporaryDirectory() as scratch:
        fallbacks = event_keys(schema, blank_events(schema)).numpy()
        training = Training(plan, WorkingSet.gather(chunks, fallbacks, Path(scratch)))
        training.run(logs)
    training.save(out)


class Training:
    def __init__(self, plan: Plan, working: WorkingSet) -> None:
        self.plan, self.working = plan, working
        description = plan.description
        self.settings = description.settings
        self.items = item_table(description.events, pq.read_table(plan.catalogue))
        self.trainer = Trainer(description, len(working.counts))
        self.sampler = Sampler(description, working, self.items)
        self.scorer = Scorer(
            description, working.index, working.counts, self.items, self.trainer.predict
        )
        small_log = max(_MIN_BATCH, working.events // _MIN_STEPS_PER_EPOCH)
        self.batch_size = min(self.settings.training.batch_size, small_log)

    def run(self, logs: Path) -> None:
        best, best_epoch, best_state = -np.inf, 0, self.trainer.state()
        for epoch in range(1, self.settings.training.max_epochs):
            self.epoch(epoch, final=False)
            quality = self.validate()
            logger.info("Epoch %d: validation %.4f %s", epoch, quality, self.trainer.mean_losses())
            if quality > best:
                best, best_epoch, best_state = quality, epoch, self.trainer.state()
            if epoch - best_epoch >= _PATIENCE:
                break
        self.trainer.restore(best_state)
        self.epoch(0, final=True)

    def epoch(self, number: int, final: bool) -> None:
        for step in track(self.steps(number, final), "Training", self.working.events):
            self.trainer.step(step)

    def steps(self, number: int, final: bool) -> Iterator[tuple[Step, int]]:
        random = np.random.default_rng([self.settings.seed, number])
        done = 0
        for path in random.permutation(self.working.chunks):
            chunk = read_chunk(path)
            if not final:
                chunk = chunk.scoring(chunk.timestamp < self.plan.validation_since)
            for group in chunk.groups(self.batch_size, random):
                pace = 1 - done / self.working.events if final else 1.0
                done += (size := int(group.scored.sum()))
                yield self.sampler.step(group, pace, random), size

    def validate(self) -> float:
        parts = []
        for chunk in map(read_chunk, self.working.chunks):
            chunk = chunk.scoring(chunk.timestamp >= self.plan.validation_since)
            parts.append(
                self.scorer.score(replace(chunk, keys=self.working.index.table.keys[chunk.keys]))
            )
        figures = []
        for part in by_domain(pa.concat_tables(parts)).values():
            ranks = part["rank"].to_numpy()
            if np.isnan(ranks).any():
                figures.append(metrics.auc(part["label"].to_numpy(), part["ctr"].to_numpy()))
            else:
                figures.append(metrics.ndcg(ranks, 1000))
        return float(np.nansum(figures)) / 2

    def save(self, out: VersionFiles) -> None:
        model, keys = self.trainer.model, self.working.index.table.keys
        export(model.network, self.plan.description, out.dense)
        state = self.trainer.state()
        Table(keys, state.pop(model.rows.values.name)).save(out.rows)
        Table(keys, np.column_stack([self.working.counts, self.working.last_seen])).save(out.counts)
        self.items.save(out.items)
        np.savez(out.training_state, **state)
        shutil.copyfile(self.plan.catalogue, out.catalogue)
        out.description.write_text(self.plan.description.model_dump_json(indent=2))
        out.ledger.write_text(self.plan.model_dump_json(include=set(Ledger.model_fields), indent=2))
