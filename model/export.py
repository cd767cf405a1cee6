"""Writes the dense SavedModel: stock CPU ops, no embedding table, no training-only network."""

from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.encoders import History
from a2dcdr.model.features import event_keys
from a2dcdr.model.network import ClickNetwork
from a2dcdr.model.signatures import (
    KEYS,
    MODEL_NAME,
    RANK,
    TIMELINES,
    Inputs,
    batch_inputs,
    rank_inputs,
    warm_up_requests,
)


def export(network: ClickNetwork, description: ModelDescription, folder: Path) -> None:
    schema, width = description.events, description.settings.model.width
    domains = len(schema.domains)

    def rank(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        domain = inputs["domain"]
        context = tf.reduce_sum(inputs["context_rows"], 1)
        rows = tf.transpose(inputs["history_rows"], [1, 0, 2, 3, 4])
        past_items, past_context = (
            tf.reshape(tf.reduce_sum(part, 3), [-1, width])
            for part in tf.split(rows, [len(schema.item_fields), -1], 3)
        )
        label = tf.transpose(inputs["history_label"], [1, 0, 2])
        tokens = network.tokens(
            network.item_encoder(past_items) + past_context,
            tf.repeat(tf.range(domains), tf.size(label) // domains),
            tf.reshape(label, [-1]),
        )
        end = tf.transpose(inputs["history_length"])[..., None]
        history = History(
            tf.reshape(tokens, [domains, tf.shape(rows)[1], tf.shape(rows)[2], width]),
            tf.transpose(inputs["history_timestamp"], [1, 0, 2]),
            tf.zeros_like(end),
            end,
        )
        states = network.encoder(history, context[:, None], inputs["timestamp"][:, None])
        requests = network.requests(states, tf.range(tf.size(domain)), domain, context)
        logits = network.score(
            requests, network.item_encoder(tf.reduce_sum(inputs["item_rows"], 2))
        )
        shape = tf.shape(logits)
        context_keys = tf.repeat(inputs["context_keys"][:, None], shape[1], axis=1)
        logits += network.track_record(
            tf.transpose(inputs["history_keys"], [1, 0, 2, 3]),
            label,
            history.visible(),
            tf.concat([inputs["item_keys"], context_keys], 2),
            domain=tf.broadcast_to(domain[:, None], shape),
        )
        return {"ctr": tf.sigmoid(logits)}

    def keys(events: tf.Tensor) -> dict[str, tf.Tensor]:
        columns = dict(zip(schema.fields, tf.unstack(events, axis=1), strict=True))
        return {"keys": event_keys(schema, columns)}

    def timelines(rows: tf.Tensor, **batch: tf.Tensor) -> dict[str, tf.Tensor]:
        return network.predict(rows, Batch(**batch))

    specs: dict[str, Inputs] = {
        RANK: rank_inputs(description),
        KEYS: {"events": ([None, len(schema.fields)], tf.string)},
        TIMELINES: {"rows": ([None, width], tf.float32), **batch_inputs(description)},
    }
    signatures = {
        name: tf.function(function, autograph=False).get_concrete_function(
            **{key: tf.TensorSpec(*spec, name=key) for key, spec in specs[name].items()}
        )
        for name, function in {RANK: rank, KEYS: keys, TIMELINES: timelines}.items()
    }
    # A bare module, so that Keras does not trace and store every layer for reloading.
    module = tf.Module()
    module.weights = network.weights
    tf.saved_model.save(
        module,
        str(folder),
        signatures,
        tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )

    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        for signature, inputs in warm_up_requests(description):
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
            for name, value in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
