"""TFMA's view of the held-out predictions: AUC overall and by domain, for TFX's own tools."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow_model_analysis as tfma
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.public import tfxio

from a2dcdr.evaluation.report import Impressions
from a2dcdr.tfx_pipeline.records import to_records

_THRESHOLDS = 1000


def analyse(predictions: pa.Table, uri: str) -> None:
    """Writes TFMA's results. It gets a few thousand records at most, so it needs no cluster."""
    metrics = [
        tfma.MetricConfig(class_name="AUC", config=f'{{"num_thresholds": {_THRESHOLDS}}}'),
        tfma.MetricConfig(class_name="WeightedExampleCount"),
    ]
    model = tfma.ModelSpec(label_key="label", prediction_key="ctr", example_weight_key="weight")
    config = tfma.EvalConfig(
        model_specs=[model],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=["domain"])],
    )
    decoder = tfxio.TFExampleBeamRecord(
        "inmem", raw_record_column_name=tfma.ARROW_INPUT_COLUMN, telemetry_descriptors=["a2dcdr"]
    )
    with beam.Pipeline(FnApiRunner(), argv=[]) as pipeline:
        _ = (
            pipeline
            | beam.Create(_binned(predictions))
            | decoder.BeamSource()
            | tfma.ExtractEvaluateAndWriteResults(eval_config=config, output_path=uri)
        )


def _binned(predictions: pa.Table) -> list[bytes]:
    """One weighted record for the impressions that TFMA's thresholds cannot tell apart."""
    event, label, ctr = Impressions.of(predictions)
    bins = _THRESHOLDS - 1
    keys = {
        "domain": predictions["domain"].take(event),
        "label": label,
        "ctr": (np.ceil(ctr * bins).clip(1, bins) - 0.5) / np.float32(bins),
    }
    impressions = pa.table(keys | {"weight": predictions["weight"].take(event)})
    groups = impressions.group_by(list(keys)).aggregate([("weight", "sum")])
    columns = [*(groups[name] for name in keys), groups["weight_sum"].cast(pa.float32(), False)]
    offsets = pa.array(range(len(groups) + 1), pa.int32())
    lists = [pa.ListArray.from_arrays(offsets, column.combine_chunks()) for column in columns]
    return to_records(pa.RecordBatch.from_arrays(lists, impressions.column_names))
