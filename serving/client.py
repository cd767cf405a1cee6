"""A client of the ranking service. It does not load TensorFlow."""

from pathlib import Path

import grpc

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError
from a2dcdr.serving.calls import Calls
from a2dcdr.serving.channel import Channel


class Client(Calls):
    """Calls `a2dcdr serve`. One client may be shared by many threads, and reaches one worker.

    A request that the service refuses as wrong raises `UserError`. Any other failure, such as a
    server that is down, raises `grpc.RpcError`.

    Args:
        ca: For TLS, a PEM file of the authority that signed the server's certificate.
        certificate, key: For mutual TLS, the client's own PEM files.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8500",
        timeout: float = 10.0,
        *,
        ca: str | Path | None = None,
        certificate: str | Path | None = None,
        key: str | Path | None = None,
    ) -> None:
        if bool(certificate) != bool(key):
            raise UserError("Give a client's certificate and its key together.")
        files = [Path(path).read_bytes() if path else None for path in (ca, key, certificate)]
        self._channel = Channel(
            address, grpc.ssl_channel_credentials(*files) if any(files) else None
        )
        self._timeout = timeout

    def _call(self, signature: str, inputs: dict[str, Array]) -> dict[str, Array]:
        try:
            return self._channel.predict(signature, inputs, self._timeout)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise UserError(error.details()) from None
            raise

    def close(self) -> None:
        self._channel.close()
