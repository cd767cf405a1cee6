"""The components before Transform."""

import json
from collections.abc import Iterable, Iterator

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow_data_validation as tfdv
from apache_beam.io.filesystems import FileSystems
from pydantic import TypeAdapter
from tfx.components.statistics_gen import stats_artifact_utils
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    OutputDict,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples, ExampleStatistics, Schema

from a2dcdr.data_tools.shards import Shard
from a2dcdr.data_tools.sources import Source
from a2dcdr.errors import UserError
from a2dcdr.object_store import delivering
from a2dcdr.settings import Options, Settings
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.publishing import Outcome, begin, holding
from a2dcdr.tfx_pipeline.artifacts import PLAN_FILE, RunPlan, read_plan, write_outcome
from a2dcdr.tfx_pipeline.records import SPLITS, timeline_schema, write_records

CHECKED_SPLITS = ("train", "eval")
LOGS = TypeAdapter(list[str | Source])


@component
def Survey(
    logs: Parameter[str],
    root: Parameter[str],
    settings: Parameter[str],
    options: Parameter[str],
    store: Parameter[str],
    plan: OutputArtifact[RunPlan],
) -> OutputDict(custom_config=str):  # type: ignore[valid-type]
    """`custom_config` tells TFX's own components where the plan is."""
    chosen = Settings.model_validate_json(settings), Options.model_validate_json(options)
    with holding(root) as opened, delivering(plan.uri) as folder:
        made = begin(LOGS.validate_json(logs), opened, *chosen, store or None, folder)
        if isinstance(made, Outcome):
            write_outcome(made, folder)
        else:
            (folder / PLAN_FILE).write_text(made.model_dump_json(indent=2), encoding="utf-8")
    plan.set_int_custom_property("planned", int(isinstance(made, Plan)))
    return {"custom_config": json.dumps({"plan": plan.uri})}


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
        _ = (
            pipeline
            | beam.Create([f"{plan.uri}/{path.relative_to(made.folder)}" for path in made.inputs])
            | "List" >> beam.FlatMap(_row_groups)
            | beam.Reshuffle()
            | "Divide" >> beam.FlatMap(_divide, made)
            | beam.GroupByKey()
            | "Cut" >> beam.Map(_cut, made, examples.uri)
        )


def _row_groups(uri: str) -> list[tuple[str, int]]:
    with FileSystems.open(uri) as file:
        return [(uri, number) for number in range(pq.ParquetFile(file).num_row_groups)]


def _divide(place: tuple[str, int], plan: Plan) -> Iterator[tuple[str, pa.Table]]:
    uri, row_group = place
    with FileSystems.open(uri) as file:
        for shard, piece in plan.divide(pq.ParquetFile(file).read_row_group(row_group)):
            yield "-".join(f"{part:06}" for part in shard), piece


def _cut(group: tuple[str, Iterable[pa.Table]], plan: Plan, uri: str) -> None:
    """A shard's files are named after it, so a worker that repeats it changes nothing."""
    name, pieces = group
    shard = Shard(*map(int, name.split("-")))
    with delivering(uri) as folder:
        for split, timelines in plan.timelines(shard, list(pieces)).items():
            write_records(timelines, folder / f"Split-{split}" / f"timelines-{name}.gz")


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
