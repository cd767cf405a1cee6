"""The components before Transform."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from tfx.components.statistics_gen import stats_artifact_utils
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExampleStatistics, Schema

from a2dcdr.data_tools.shards import by_shard
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.settings import Settings
from a2dcdr.steps.plan import Plan, make_plan
from a2dcdr.tfx_pipeline.artifacts import PLAN_FILE, RunPlan, read_plan
from a2dcdr.tfx_pipeline.records import SPLITS, timeline_schema, to_records

CHECKED_SPLITS = ("train", "eval")


@component
def Survey(
    logs: Parameter[str],
    root: Parameter[str],
    settings: Parameter[str],
    plan: OutputArtifact[RunPlan],
) -> None:
    paths, folder = [Path(log) for log in json.loads(logs)], Path(plan.uri)
    made = make_plan(paths, Root(root), Settings.model_validate_json(settings), folder)
    (folder / PLAN_FILE).write_text(made.model_dump_json(indent=2), encoding="utf-8")


@component(use_beam=True)
def ExampleGen(
    plan: InputArtifact[RunPlan],
    examples: OutputArtifact[Examples],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    made = read_plan(plan.uri)
    examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
    with beam_pipeline as pipeline:
        timelines = (
            pipeline
            | beam.Create([log.path for log in made.logs])
            | "Read" >> beam.FlatMap(made.read)
            | "Shard" >> beam.FlatMap(by_shard, made.shards)
            | beam.GroupByKey()
            | beam.Values()
            | "Cut" >> beam.FlatMap(_records, made).with_outputs(*SPLITS)
        )
        for split in SPLITS:
            prefix = f"{artifact_utils.get_split_uri([examples], split)}/timelines"
            _ = timelines[split] | split >> beam.io.WriteToTFRecord(prefix, file_name_suffix=".gz")


def _records(shard: Iterable[pa.Table], plan: Plan) -> Iterator[beam.pvalue.TaggedOutput]:
    for split, timelines in plan.timelines(list(shard)).items():
        for record in to_records(timelines):
            yield beam.pvalue.TaggedOutput(split, record)


@component
def SchemaCheck(
    plan: InputArtifact[RunPlan],
    statistics: InputArtifact[ExampleStatistics],
    schema: OutputArtifact[Schema],
) -> None:
    """Stops the run if the timelines break the schema. ExampleValidator would only record it."""
    declared = timeline_schema(read_plan(plan.uri).description.events)
    for split in CHECKED_SPLITS:
        found = stats_artifact_utils.load_statistics(statistics, split).proto()
        for name, anomaly in tfdv.validate_statistics(found, declared).anomaly_info.items():
            raise UserError(f"The {split} events break the schema in {name}: {anomaly.description}")
    tfdv.write_schema_text(declared, f"{schema.uri}/schema.pbtxt")
