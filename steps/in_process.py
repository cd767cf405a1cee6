"""`fit`: the pipeline's steps in one process, without TFX."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.shards import regroup
from a2dcdr.data_tools.sources import Log
from a2dcdr.data_tools.timelines import flatten
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.features import timeline_features
from a2dcdr.model.version import Version
from a2dcdr.settings import Options, Settings
from a2dcdr.steps.judgement import judgement, scorers
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.publishing import Outcome, begin, holding, publish
from a2dcdr.steps.training import train


def fit(
    logs: Log | Sequence[Log],
    root: str | Path,
    settings: Settings | None = None,
    *,
    store: str | None = None,
    switch: bool = True,
    retry: bool = False,
    afresh: bool = False,
) -> Outcome:
    """Trains on the logs' new events, and publishes the model under `root` if the gate passes it.

    Args:
        store: The URL of a Valkey or Redis server, or "files". Default: the root's own.
        switch: False leaves the serving version as it is, until `promote`.
        retry: Also takes events that were set aside: those in the logs, or with no logs, all.
        afresh: Trains a new model on all the logs' events, instead of continuing the serving one.
    """
    options = Options(switch=switch, retry=retry, afresh=afresh)
    with holding(root) as opened, tempfile.TemporaryDirectory() as scratch:
        plan = begin(logs, opened, settings or Settings(), options, store, Path(scratch))
        return plan if isinstance(plan, Outcome) else _carry_out(plan, store)


def _carry_out(plan: Plan, store: str | None) -> Outcome:
    scratch = plan.folder
    for number, splits in enumerate(shards(plan)):
        for split, timelines in splits.items():
            table = pa.table([*timelines], timelines.schema.names)
            feather.write_feather(table, scratch / f"{split}-{number:06}")

    def stored(split: str) -> Iterator[pa.RecordBatch]:
        for path in sorted(scratch.glob(f"{split}-*")):
            yield from filter(len, feather.read_table(path).combine_chunks().to_batches())

    model = Root(plan.root).unpublished(scratch)
    train(plan, (keyed(plan.description.events, timelines) for timelines in stored("train")), model)
    models = scorers(new := Version(model), plan)
    scored = ([scorer.score(timelines) for scorer in models] for timelines in stored("eval"))
    judged = judgement(stored("eval"), scored, new, plan)
    return publish(plan, model, judged, stored("latest"), store)


def shards(plan: Plan) -> Iterator[dict[str, pa.RecordBatch]]:
    """What ExampleGen does: each shard's timelines, by split."""
    files = map(pq.ParquetFile, plan.inputs)
    groups = (file.read_row_group(n) for file in files for n in range(file.num_row_groups))
    return starmap(
        plan.timelines, regroup(chain.from_iterable(map(plan.divide, groups)), plan.folder)
    )


def keyed(schema: EventSchema, timelines: pa.RecordBatch) -> KeyedTimelines:
    """What Transform does to timelines."""
    events, offsets = flatten(timelines)
    columns = {name: events[name].to_numpy() for name in events.column_names if name != "user_id"}
    return KeyedTimelines.of(offsets, timeline_features(schema, columns))
