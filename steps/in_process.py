"""`fit`: the pipeline's steps in one process, without TFX."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import feather

from a2dcdr.data_tools.logs import log_paths, read_logs
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.shards import regroup
from a2dcdr.data_tools.timelines import flatten
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.features import timeline_features
from a2dcdr.settings import Settings
from a2dcdr.steps.judgement import judgement
from a2dcdr.steps.plan import make_plan
from a2dcdr.steps.publishing import Outcome, publish
from a2dcdr.steps.training import train


def fit(
    logs: str | Path | Sequence[str | Path], root: str | Path, settings: Settings | None = None
) -> Outcome:
    """Trains on the logs, and publishes the model under `root` if the gate passes it."""
    paths, store = log_paths(logs), Root(root)
    with store.lock(), tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        plan = make_plan(paths, store, settings or Settings(), scratch)
        events = read_logs(paths, plan.log_format)
        for number, shard in enumerate(regroup(events, plan.shards, scratch)):
            for split, timelines in plan.timelines(shard).items():
                feather.write_feather(
                    pa.table([*timelines], timelines.schema.names), scratch / f"{split}-{number:06}"
                )

        def stored(split: str) -> Iterator[pa.RecordBatch]:
            for path in sorted(scratch.glob(f"{split}-*")):
                yield from filter(len, feather.read_table(path).combine_chunks().to_batches())

        model = VersionFiles.unpublished(scratch)
        chunks = (keyed(plan.description.events, timelines) for timelines in stored("train"))
        train(plan, chunks, model, store)
        judged, _ = judgement(stored("eval"), model, store)
        return publish(plan, model, judged, stored("latest"), store)


def keyed(schema: EventSchema, timelines: pa.RecordBatch) -> KeyedTimelines:
    """What Transform does to timelines."""
    events, offsets = flatten(timelines)
    columns = {name: events[name].to_numpy() for name in events.column_names if name != "user_id"}
    return KeyedTimelines.of(offsets, timeline_features(schema, columns))
