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

from a2dcdr.data_tools.logs import Source
from a2dcdr.data_tools.shards import by_shard
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.settings import Settings
from a2dcdr.steps.plan import Options, Plan
from a2dcdr.steps.planning import make_plan
from a2dcdr.tfx_pipeline.artifacts import PLAN_FILE, RunPlan, read_plan
from a2dcdr.tfx_pipeline.records import SPLITS, timeline_schema, to_records

CHECKED_SPLITS = ("train", "eval")


@component
def Survey(
    logs: Parameter[str],
    root: Parameter[str],
    settings: Parameter[str],
    options: Parameter[str],
    plan: OutputArtifact[RunPlan],
) -> None:
    paths, folder = [Source(**log) for log in json.loads(logs)], Path(plan.uri)
    chosen = Settings.model_validate_json(settings), Options.model_validate_json(options)
    made = make_plan(paths, Root(root), *chosen, folder)
    (folder / PLAN_FILE).write_text(made.model_dump_json(indent=2), encoding="utf-8")


@component(use_beam=True)
def ExampleGen(
    plan: InputArtifact[RunPlan],
    examples: OutputArtifact[Examples],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    made = read_plan(plan.uri)
    examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
    examples.span = made.span
    with beam_pipeline as pipeline:
        timelines = (
            pipeline
            | beam.Create([made])
            | "Read" >> beam.FlatMap(Plan.read)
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
    description = read_plan(plan.uri).description
    declared = timeline_schema(description.events, description.settings.weighted)
    for split in CHECKED_SPLITS:
        found = stats_artifact_utils.load_statistics(statistics, split).proto()
        for name, anomaly in tfdv.validate_statistics(found, declared).anomaly_info.items():
            raise UserError(f"The {split} events break the schema in {name}: {anomaly.description}")
    tfdv.write_schema_text(declared, f"{schema.uri}/schema.pbtxt")
