"""The components after the Trainer."""

import json
from dataclasses import asdict
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow_model_analysis as tfma
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import (
    Examples,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)
from tfx_bsl.public import tfxio

from a2dcdr.evaluation.report import Impressions
from a2dcdr.steps.judgement import judgement
from a2dcdr.steps.publishing import publish
from a2dcdr.tfx_pipeline.artifacts import (
    JUDGEMENT_FILE,
    OUTCOME_FILE,
    RunPlan,
    model_files,
    read_plan,
)
from a2dcdr.tfx_pipeline.records import read_split, to_records


@component(use_beam=True)
def Evaluator(
    plan: InputArtifact[RunPlan],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """TFMA's AUC is binned and knows nothing of sampling noise, so the gate uses the exact one."""
    made = read_plan(plan.uri)
    judged, predictions = judgement(
        lambda: read_split(examples, "eval"), model_files(made, model.uri), made
    )
    Path(blessing.uri, JUDGEMENT_FILE).write_text(json.dumps(judged, indent=2))
    Path(blessing.uri, "BLESSED" if judged["gate"]["publish"] else "NOT_BLESSED").touch()
    blessing.set_int_custom_property("blessed", int(judged["gate"]["publish"]))

    decoder = tfxio.TFExampleBeamRecord(
        "inmem", raw_record_column_name=tfma.ARROW_INPUT_COLUMN, telemetry_descriptors=["a2dcdr"]
    )
    with beam_pipeline as pipeline:
        _ = (
            pipeline
            | beam.Create(_records(predictions))
            | decoder.BeamSource()
            | tfma.ExtractEvaluateAndWriteResults(
                eval_config=_eval_config(), output_path=evaluation.uri
            )
        )


def _records(predictions: pa.Table) -> list[bytes]:
    event, label, ctr = Impressions.of(predictions)
    weight = predictions["weight"].to_numpy()[event]
    columns = [predictions["domain"].combine_chunks().take(event), label, ctr, weight]
    offsets = pa.array(range(len(event) + 1), pa.int32())
    lists = [pa.ListArray.from_arrays(offsets, column) for column in columns]
    return to_records(pa.RecordBatch.from_arrays(lists, ["domain", "label", "ctr", "weight"]))


def _eval_config() -> tfma.EvalConfig:
    metrics = [
        tfma.MetricConfig(class_name="AUC", config='{"num_thresholds": 1000}'),
        tfma.MetricConfig(class_name="ExampleCount"),
    ]
    return tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(label_key="label", prediction_key="ctr", example_weight_key="weight")
        ],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=["domain"])],
    )


@component
def Publisher(
    plan: InputArtifact[RunPlan],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    store: Parameter[str],
    pushed_model: OutputArtifact[PushedModel],
) -> None:
    """Stands in for Pusher, which copies in place, where TF Serving can see half a model."""
    judged = json.loads(Path(blessing.uri, JUDGEMENT_FILE).read_bytes())
    made, latest = read_plan(plan.uri), read_split(examples, "latest")
    outcome = publish(made, model_files(made, model.uri), judged, latest, store or None)
    Path(pushed_model.uri, OUTCOME_FILE).write_text(json.dumps(asdict(outcome), indent=2))
    pushed_model.set_int_custom_property("pushed", int(outcome.version is not None))
    if outcome.version is not None:
        pushed_model.set_string_custom_property("pushed_version", str(outcome.version))
