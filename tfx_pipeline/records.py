"""Timelines as TFX holds them: `tf.Example` records, one for each timeline."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.types import Artifact, artifact_utils
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder, RecordBatchToExamples

from a2dcdr.data_tools.schema import EventSchema

SPLITS = ("train", "eval", "latest")
_TIMELINES_PER_BATCH = 16_384
_PACKING = tf.io.TFRecordOptions("GZIP", compression_level=1)


def timeline_schema(events: EventSchema, weighted: bool) -> schema_pb2.Schema:
    """Declared, not inferred, so a column that is blank for a whole day changes nothing."""
    schema = schema_pb2.Schema(represent_variable_length_as_ragged=True)
    types = dict.fromkeys(["user_id", *events.fields], schema_pb2.BYTES)
    types |= dict.fromkeys(["timestamp", "label", "scored"], schema_pb2.INT)
    types |= {"weight": schema_pb2.FLOAT} if weighted else {}
    for name, kind in types.items():
        feature = schema.feature.add(name=name, type=kind)
        feature.presence.min_fraction = 1
        feature.value_count.min = 1
        if name == "domain":
            feature.string_domain.value.extend(events.domain_names)
        elif name in ("label", "scored"):
            feature.int_domain.min, feature.int_domain.max = 0, 1
    return schema


def to_records(lists: pa.RecordBatch) -> list[bytes]:
    """Takes columns of lists of strings, int64 or float32."""
    columns = [_recast(column, pa.string(), pa.large_binary()) for column in lists.columns]
    return RecordBatchToExamples(pa.RecordBatch.from_arrays(columns, lists.schema.names))


def write_records(lists: pa.RecordBatch, path: Path) -> None:
    """The file appears whole, even if two workers write it at once."""
    draft = path.parent.with_name(f".{uuid.uuid4()}")
    with tf.io.TFRecordWriter(str(draft), _PACKING) as writer:
        for record in to_records(lists):
            writer.write(record)
    path.parent.mkdir(exist_ok=True)
    draft.replace(path)


def read_records(pattern: str) -> Iterator[pa.RecordBatch]:
    files = sorted(tf.io.gfile.glob(pattern))
    decoder = ExamplesToRecordBatchDecoder()
    for records in tf.data.TFRecordDataset(files, "GZIP").batch(_TIMELINES_PER_BATCH):
        batch = decoder.DecodeBatch(records.numpy().tolist())
        columns = [_recast(column, pa.large_binary(), pa.string()) for column in batch.columns]
        yield pa.RecordBatch.from_arrays(columns, batch.schema.names)


def read_split(examples: Artifact, split: str) -> Iterator[pa.RecordBatch]:
    return read_records(f"{artifact_utils.get_split_uri([examples], split)}/*")


def _recast(lists: pa.Array, old: pa.DataType, new: pa.DataType) -> pa.Array:
    values = lists.type.value_type
    return lists.cast(pa.large_list(new if values == old else values))
