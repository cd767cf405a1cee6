"""What a run has settled before it trains, and how it turns its events into timelines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.data_tools.shards import NEVER, Shard, Sharding
from a2dcdr.data_tools.timelines import cut, in_order, latest
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.embedding_store.root import SpanFiles
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.spans import with_user_hash
from a2dcdr.settings import Options
from a2dcdr.steps.earlier_events import earlier_events, marked
from a2dcdr.times import DAY

HISTORIES_FILE = "histories.parquet"


class Plan(BaseModel, frozen=True):
    """The training events from `validation_since` on set the level, and a first run's epochs."""

    description: ModelDescription
    options: Options
    root: str  # a folder or a URI
    folder: Path
    serving: int | None
    warm_start: int | None
    span: int
    absorbed: tuple[int, ...]
    ledger: Ledger  # of the version to come
    sharding: Sharding
    events: int
    new_events: int
    validation_since: int

    @property
    def eval_since(self) -> int:
        return self.ledger.held_out_since

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self.description.events.features]

    @property
    def span_files(self) -> SpanFiles:
        return SpanFiles(self.folder / "span")

    @property
    def catalogue(self) -> Path:
        return self.folder / "catalogue.parquet"

    def days_ago(self, days: float) -> int:
        """By the logs' clock, which one stray time in the future cannot move."""
        return self.ledger.eval_since - int(days * DAY)

    @property
    def inputs(self) -> list[Path]:
        """Parquet files, any of whose row groups `divide` takes."""
        return [self.span_files.events, self.folder / HISTORIES_FILE]

    def divide(self, rows: pa.Table) -> Iterator[tuple[Shard, pa.Table]]:
        if "@weight" in rows.column_names:
            weights, rows = rows["@weight"], rows.drop(["@carried", "@weight"])
            if self.description.settings.weighted:
                rows = rows.append_column("weight", weights)
        limit = self.description.settings.model.history_limit
        return self.sharding.divide(with_user_hash(rows), limit, self.eval_since)

    def timelines(self, shard: Shard, pieces: Sequence[pa.Table]) -> dict[str, pa.RecordBatch]:
        """A shard's timelines: to train on, to evaluate, and each user's latest, to store."""
        logged = [piece for piece in pieces if "timestamp" in piece.column_names]
        stored = [piece for piece in pieces if "timestamp" not in piece.column_names]
        if not logged:
            return {}
        own = pa.concat_tables(logged).combine_chunks()
        parts = [marked(own, True)]
        parts += (marked(earlier_events(piece, own, self.features), False) for piece in stored)
        events = in_order(parts, self.features)
        events, scorable = events.drop(["@own"]), events["@own"].to_numpy()
        domains = self.description.events.domain_names
        limit = self.description.settings.model.history_limit
        periods = {
            "train": (shard.since, min(shard.until, self.eval_since)),
            "eval": (max(shard.since, self.eval_since), shard.until),
        }
        splits = {
            name: cut(events, domains, limit, *times, scorable) for name, times in periods.items()
        }
        if shard.until == NEVER:
            splits["latest"] = latest(events, domains, limit, self.eval_since)
        return splits
