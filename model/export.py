"""Writes SavedModels of stock CPU ops. The dense one has no table and no training-only network."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.model import ranking_graph, signatures
from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.features import event_keys, item_keys
from a2dcdr.model.network import ClickNetwork
from a2dcdr.protocol import MODEL_NAME

Tensors = dict[str, tf.Tensor]


def export(network: ClickNetwork, description: ModelDescription, stamp: int, folder: Path) -> None:
    def keys(inputs: Tensors) -> Tensors:
        found = _keys(description.events, inputs["events"])
        return {"keys": found, "stamp": tf.fill(tf.shape(found)[:1], tf.constant(stamp, tf.int64))}

    def request_keys(inputs: Tensors) -> Tensors:
        domain = tf.broadcast_to(inputs["domain"][:, None], tf.shape(inputs["item_id"]))
        return {
            "keys": _keys(description.events, inputs["events"]),
            "item_keys": item_keys(domain, inputs["item_id"]),
        }

    def timelines(inputs: Tensors) -> Tensors:
        batch = Batch(*(inputs[name] for name in Batch._fields))
        return network.predict(tf.cast(inputs["rows"], tf.float32), batch, explain=True)

    functions: dict[str, Callable[[Tensors], Tensors]] = {
        signatures.KEYS: keys,
        signatures.REQUEST_KEYS: request_keys,
        signatures.TIMELINES: timelines,
        signatures.RANK: partial(ranking_graph.rank, network),
        signatures.ITEM_VECTORS: partial(ranking_graph.item_vectors, network),
        signatures.CATALOGUE: partial(ranking_graph.catalogue, network),
    }
    inputs, warm_up = signatures.signature_inputs(description), signatures.warm_up_requests
    save(folder, functions, inputs, network.weights, warm_up(description))


def save(
    folder: Path,
    functions: Mapping[str, Callable[[Tensors], Tensors]],
    inputs: Mapping[str, signatures.Inputs],
    weights: Sequence[tf.Variable],
    warm_up: Iterable[tuple[str, Mapping[str, Array], Sequence[str]]],
) -> None:
    def traced(name: str) -> object:
        specs = {
            key: tf.TensorSpec(shape, tf.string if kind is object else kind, name=key)
            for key, (shape, kind) in inputs[name].items()
        }
        return tf.function(functions[name], autograph=False).get_concrete_function(specs)

    # A bare module, so that Keras does not trace and store every layer for reloading.
    module = tf.Module()
    module.weights = list(weights)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), {name: traced(name) for name in functions}, options)

    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        for signature, values, outputs in warm_up:
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
            request.output_filter.extend(outputs)
            for name, value in values.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())


def _keys(schema: EventSchema, events: tf.Tensor) -> tf.Tensor:
    """Takes strings, [..., fields]."""
    columns = tf.unstack(tf.reshape(events, [-1, len(schema.fields)]), axis=1)
    keys = event_keys(schema, dict(zip(schema.fields, columns, strict=True)))
    return tf.reshape(keys, tf.concat([tf.shape(events)[:-1], keys.shape[1:]], 0))
