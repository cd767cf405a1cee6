"""What TFX's own Transform and Trainer call."""

import pyarrow as pa
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

from a2dcdr.data_tools.ragged import to_offsets
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.features import timeline_features
from a2dcdr.object_store import delivering
from a2dcdr.steps.publishing import following
from a2dcdr.steps.training import train
from a2dcdr.tfx_pipeline.artifacts import model_files, read_plan
from a2dcdr.tfx_pipeline.records import read_records


@tf.autograph.experimental.do_not_convert
def preprocessing_fn(
    inputs: dict[str, tf.RaggedTensor], custom_config: dict[str, str]
) -> dict[str, tf.RaggedTensor]:
    schema = read_plan(custom_config["plan"]).description.events
    features = timeline_features(schema, {name: lists.values for name, lists in inputs.items()})
    offsets = inputs["timestamp"].row_splits
    return {
        name: tf.RaggedTensor.from_row_splits(
            tf.reshape(values, [-1]), offsets * values.shape[1:].num_elements(), validate=False
        )
        for name, values in features.items()
    }


def run_fn(arguments: FnArgs) -> None:
    chunks = (_keyed(batch) for files in arguments.train_files for batch in read_records(files))
    plan = read_plan(arguments.custom_config["plan"], files=True)
    with following(plan), delivering(arguments.serving_model_dir.rpartition("/")[0]) as folder:
        train(plan, chunks, model_files(plan, folder))


def _keyed(transformed: pa.RecordBatch) -> KeyedTimelines:
    names = [name.removesuffix("$ragged_values") for name in transformed.schema.names]
    lists = dict(zip(names, transformed.columns, strict=True))
    return KeyedTimelines.of(
        to_offsets(lists["timestamp"].value_lengths().to_numpy()),
        {name: values.flatten().to_numpy() for name, values in lists.items()},
    )
