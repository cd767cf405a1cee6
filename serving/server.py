"""`tensorflow.serving.PredictionService` over a `Ranker`, with TF Serving's status codes."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from a2dcdr.errors import StoreError, UserError
from a2dcdr.model.signatures import MODEL_NAME, RANK
from a2dcdr.serving.ranker import Ranker
from a2dcdr.serving.request import MAX_MESSAGE_BYTES, decode

logger = logging.getLogger(__name__)

_DRAIN_SECONDS = 10


class PredictionService(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        spec, ranker, status = request.model_spec, self._ranker, grpc.StatusCode
        if not spec.name:
            context.abort(status.INVALID_ARGUMENT, f"Set model_spec.name to {MODEL_NAME}.")
        if spec.name != MODEL_NAME:
            context.abort(status.NOT_FOUND, f"This server has only the model {MODEL_NAME}.")
        if spec.HasField("version") and spec.version.value != ranker.number:
            context.abort(status.NOT_FOUND, f"This server has only version {ranker.number}.")
        if spec.version_label:
            context.abort(status.INVALID_ARGUMENT, "This server has no version labels.")
        if spec.signature_name not in ("", RANK):
            context.abort(status.FAILED_PRECONDITION, f"The only signature is {RANK}.")
        if set(request.output_filter) - {"ctr"}:
            context.abort(status.INVALID_ARGUMENT, "The only output is ctr.")
        try:
            ctr = ranker.score(decode(request.inputs, ranker.schema))
        except StoreError as error:
            logger.error("%s", error)
            context.abort(status.UNAVAILABLE, "The stored histories cannot be read.")
        except UserError as error:
            context.abort(status.INVALID_ARGUMENT, str(error))

        response = PredictResponse()
        response.model_spec.name, response.model_spec.signature_name = MODEL_NAME, RANK
        response.model_spec.version.value = ranker.number
        output = response.outputs["ctr"]
        output.dtype = tf.float32.as_datatype_enum
        for size in ctr.shape:
            output.tensor_shape.dim.add(size=size)
        output.float_val.extend(ctr.ravel().tolist())
        return response


@contextmanager
def listening(ranker: Ranker, host: str, port: int) -> Iterator[str]:
    """Serves until the block ends, then lets running calls finish. Yields the address."""
    host = f"[{host}]" if ":" in host else host
    # With gRPC's default of port reuse, a second server would silently take half the requests.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
    server = grpc.server(ThreadPoolExecutor(os.cpu_count()), options=options)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(
        PredictionService(ranker), server
    )
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise UserError(
            f"Cannot listen on {host}:{port}: it is in use, or not this machine's. "
            "Choose another --port or --host."
        ) from None
    server.start()
    try:
        yield f"{host}:{port}"
    finally:
        server.stop(_DRAIN_SECONDS).wait()
