"""Predict calls to a server that speaks TF Serving's protocol: ours, or TF Serving itself."""

from collections.abc import Mapping, Sequence

import grpc

from a2dcdr.data_tools.ragged import Array
from a2dcdr.protocol import MODEL_NAME
from a2dcdr.serving.messages import PREDICT, PredictRequest, PredictResponse
from a2dcdr.serving.tensors import fill, to_array

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise all of a process's channels share one connection, and so one of a server's workers.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Channel:
    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None = None) -> None:
        self.address = address
        if credentials:
            self._channel = grpc.secure_channel(address, credentials, _OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, _OPTIONS)
        self._predict = self._channel.unary_unary(
            PREDICT, PredictRequest.SerializeToString, PredictResponse.FromString
        )

    def predict(
        self,
        signature: str,
        inputs: Mapping[str, Array],
        timeout: float,
        version: int | None = None,
        outputs: Sequence[str] = (),
    ) -> dict[str, Array]:
        request = PredictRequest(output_filter=outputs)
        request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
        if version is not None:
            request.model_spec.version.value = version
        for name, values in inputs.items():
            fill(request.inputs.add(key=name).value, values, packed=True)
        reply = self._predict(request, timeout)
        return {entry.key: to_array(entry.value) for entry in reply.outputs}

    def close(self) -> None:
        self._channel.close()
