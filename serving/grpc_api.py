"""TF Serving's Predict, GetModelMetadata and GetModelStatus, and gRPC's health service."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from a2dcdr.errors import UserError
from a2dcdr.protocol import MAX_MESSAGE_BYTES, MODEL_NAME, RANK
from a2dcdr.serving.engine import Engine
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.refusal import Refusal
from a2dcdr.serving.service import Service
from a2dcdr.serving.tensors import DTYPES, Tensor, fill, from_proto

HEALTH_NAMES = ("", "tensorflow.serving.PredictionService")
_SPARE_THREADS = 8  # to refuse calls and answer health checks while the queue is full
_BACKLOG = 1024


def _refusing(handler: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(handler)
    def handle(self: object, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return handler(self, request, context)
        except Refusal as refusal:
            context.abort(grpc.StatusCode[refusal.code], str(refusal))

    return handle


def _spec(spec: Any) -> tuple[str, int | None, str]:
    return spec.name, spec.version.value if spec.HasField("version") else None, spec.version_label


class _Handlers(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, service: Service) -> None:
        self._service = service

    @_refusing
    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        wanted, signature = set(request.output_filter), request.model_spec.signature_name or RANK

        def tensors(engine: Engine) -> dict[str, Tensor]:
            known = engine.signatures.get(signature)
            if known and not known.outputs.keys() >= wanted:
                raise UserError(f"The outputs are {', '.join(known.outputs)}.")
            return {name: from_proto(tensor) for name, tensor in request.inputs.items()}

        number, outputs = self._service.predict(
            _spec(request.model_spec), signature, tensors, context.time_remaining()
        )
        response = predict_pb2.PredictResponse()
        response.model_spec.name, response.model_spec.signature_name = MODEL_NAME, signature
        response.model_spec.version.value = number
        for name in wanted or outputs:
            fill(response.outputs[name], outputs[name])
        return response

    @_refusing
    def GetModelMetadata(self, request: Any, _: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise Refusal("INVALID_ARGUMENT", "The only metadata_field is signature_def.")
        number, engine = next(iter(self._service.engines(*_spec(request.model_spec)).items()))
        described = get_model_metadata_pb2.SignatureDefMap()
        for name, signature in engine.signatures.items():
            entry = described.signature_def[name]
            entry.method_name = "tensorflow/serving/predict"
            for ours, theirs in [
                (signature.inputs, entry.inputs),
                (signature.outputs, entry.outputs),
            ]:
                for key, (kind, axes) in ours.items():
                    theirs[key].name, theirs[key].dtype = key, DTYPES[kind]
                    for axis in axes:
                        theirs[key].tensor_shape.dim.add(size=int(axis) if axis.isdigit() else -1)
        response = get_model_metadata_pb2.GetModelMetadataResponse(
            model_spec={"name": MODEL_NAME, "version": {"value": number}}
        )
        response.metadata["signature_def"].Pack(described)
        return response

    @_refusing
    def GetModelStatus(self, request: Any, _: grpc.ServicerContext) -> Any:
        return get_model_status_pb2.GetModelStatusResponse(
            model_version_status=[
                {"version": number, "state": "AVAILABLE", "status": {}}
                for number in self._service.engines(*_spec(request.model_spec))
            ]
        )


def grpc_server(service: Service, options: ServerOptions) -> tuple[grpc.Server, Any]:
    """A server that is bound but not started, and its health service."""
    server = grpc.server(
        ThreadPoolExecutor(service.capacity + _SPARE_THREADS),
        options=[("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)],
        maximum_concurrent_rpcs=service.capacity + _BACKLOG,
    )
    handlers, checks = _Handlers(service), health.HealthServicer()
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(handlers, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(handlers, server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    address = options.address(options.port)
    if options.certificate and options.key:
        pair = options.key.read_bytes(), options.certificate.read_bytes()
        clients = options.client_ca and options.client_ca.read_bytes()
        server.add_secure_port(address, grpc.ssl_server_credentials([pair], clients, bool(clients)))
    else:
        server.add_insecure_port(address)
    return server, checks
