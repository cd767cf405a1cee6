"""What a run has settled before it trains, and how it turns its events into timelines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from a2dcdr.data_tools.logs import Source
from a2dcdr.data_tools.sources import Log, sources
from a2dcdr.data_tools.timelines import cut, in_order, latest
from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.embedding_store.root import Root, SpanFiles
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.spans import fingerprints, read_span
from a2dcdr.times import DAY

EVENTS_PER_SHARD = 500_000


class Options(BaseModel, frozen=True):
    """How one run treats the root. Unlike settings, they are not part of the model."""

    switch: bool = True
    retry: bool = False
    afresh: bool = False

    def sources(self, logs: Log | Sequence[Log]) -> list[Source]:
        return [] if self.retry and not logs else sources(logs)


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
    def shards(self) -> int:
        return -(-self.events // EVENTS_PER_SHARD)

    @property
    def span_files(self) -> SpanFiles:
        return SpanFiles(self.folder / "span")

    @property
    def catalogue(self) -> Path:
        return self.folder / "catalogue.parquet"

    def days_ago(self, days: float) -> int:
        """By the logs' clock, which one stray time in the future cannot move."""
        return self.ledger.eval_since - int(days * DAY)

    def read(self) -> Iterator[pa.Table]:
        for events in read_span(self.span_files):
            plain = events.drop(["@carried", "@weight"])
            weighted = self.description.settings.weighted
            yield plain.append_column("weight", events["@weight"]) if weighted else plain

    def timelines(self, shard: Sequence[pa.Table]) -> dict[str, pa.RecordBatch]:
        """A shard's timelines: to train on, to evaluate, and each user's latest, to store."""
        own = pa.concat_tables(shard).combine_chunks()
        pieces = [own.append_column("@own", pa.array(np.ones(len(own), bool)))]
        if self.serving:
            pieces.append(self._earlier_events(pieces[0]))
        events = in_order(pieces, self.features)
        events, scorable = events.drop(["@own"]), events["@own"].to_numpy()
        domains = self.description.events.domain_names
        limit = self.description.settings.model.history_limit
        return {
            "train": cut(events, domains, limit, until=self.eval_since, scorable=scorable),
            "eval": cut(events, domains, limit, since=self.eval_since, scorable=scorable),
            "latest": latest(events, domains, limit, self.eval_since),
        }

    def _earlier_events(self, own: pa.Table) -> pa.Table:
        """The stored histories of these events' users, without the events themselves."""
        users, logged = own.group_by(["user_id", "user_hash"]).aggregate([]), Root(self.root)
        stored = list(map(logged.histories.read, users["user_id"].cast(pa.binary()).to_numpy()))
        logged.histories.close()
        events, owner = histories.to_events(list(filter(None, stored)), self.features)
        users = users.filter(pa.array(map(bool, stored), pa.bool_())).take(owner)
        for name in users.column_names:
            events = events.append_column(name, users[name])
        events = events.append_column("@own", pa.array(np.zeros(len(events), bool)))
        if self.description.settings.weighted:
            events = events.append_column("weight", pa.array(np.ones(len(events), np.float32)))
        events = events.select(own.column_names).cast(own.schema)
        # Few events overlap in time, and only those can be in both.
        late = pc.greater_equal(events["timestamp"], pc.min(own["timestamp"])).to_numpy()
        early = pc.less_equal(own["timestamp"], pc.max(events["timestamp"]))
        late[late] = np.isin(fingerprints(events.filter(late)), fingerprints(own.filter(early)))
        return events.filter(~late)
