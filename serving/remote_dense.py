from collections.abc import Mapping

import grpc
import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import StoreError
from a2dcdr.serving.channel import Channel
from a2dcdr.serving.refusal import time_left

_TIMEOUT = 10.0


class RemoteDense:
    """A dense model on TF Serving. Every call names the version that the rows belong to."""

    def __init__(self, channel: Channel, version: int) -> None:
        self._channel, self._version = channel, version

    def __str__(self) -> str:
        return f"Version {self._version} on TF Serving at {self._channel.address}"

    def run(
        self, signature: str, inputs: Mapping[str, Array], outputs: tuple[str, ...]
    ) -> dict[str, Array]:
        arrays = {name: _as_bytes(values) for name, values in inputs.items()}
        try:
            timeout = time_left(_TIMEOUT)
            return self._channel.predict(signature, arrays, timeout, self._version, outputs)
        except grpc.RpcError as error:
            time_left(0)
            raise StoreError(f"{self} answered {error.code().name}: {error.details()}") from None


def _as_bytes(values: Array) -> Array:
    if values.dtype != object or not isinstance(values.flat[0], str):
        return values
    return np.asarray(np.frompyfunc(str.encode, 1, 1)(values))
