"""A client of the ranking service."""

from collections.abc import Mapping, Sequence
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from a2dcdr.errors import UserError
from a2dcdr.model.signatures import MODEL_NAME


class Client:
    """Calls `a2dcdr serve`. One client may be shared by many threads.

    A request that the service refuses as wrong raises `UserError`. Any other failure, such as a
    server that is down, raises `grpc.RpcError`.
    """

    def __init__(self, address: str = "127.0.0.1:8500", timeout: float = 10.0) -> None:
        self._channel = grpc.insecure_channel(address)
        self._service = PredictionServiceStub(self._channel)
        self._timeout = timeout

    def score(
        self,
        user_id: str,
        domain: str,
        item_ids: Sequence[str],
        *,
        timestamp: int | None = None,
        context: Mapping[str, object] | None = None,
        item_features: Mapping[str, Sequence[object]] | None = None,
        history: Sequence[Mapping[str, Any]] | None = None,
    ) -> list[float]:
        """Each item's `ctr`, in the order given.

        Args:
            timestamp: The request's time in Unix milliseconds. Default: now.
            context: Context features by name. Default: missing.
            item_features: For each feature named, a value for each item. Default: last known.
            history: Events with `item_id`, `domain`, `timestamp`, `label` and any features.
                Default: the user's stored history.
        """
        if isinstance(item_ids, str):
            raise UserError("Expected a list of item ids, got one string.")
        request = PredictRequest()
        request.model_spec.name = MODEL_NAME
        single = {"user_id": user_id, "domain": domain, **(context or {})}
        for name, value in (
            single | ({} if timestamp is None else {"timestamp": timestamp})
        ).items():
            _fill(request, name, [value], [1])
        lists = {"item_id": item_ids, **(item_features or {})}
        if history is not None:
            names = {"item_id", "domain", "timestamp"}.union(*history) - {"user_id"}
            lists |= {f"history_{name}": [event.get(name) for event in history] for name in names}
        for name, values in lists.items():
            _fill(request, name, values, [1, len(values)])
        try:
            return self._service.Predict(request, self._timeout).outputs["ctr"].float_val[:]
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise UserError(error.details()) from None
            raise

    def rank(
        self, user_id: str, domain: str, item_ids: Sequence[str], **options: Any
    ) -> list[tuple[str, float]]:
        """The items with their `ctr`, best first. Takes the options of `score`."""
        scores = self.score(user_id, domain, item_ids, **options)
        return sorted(zip(item_ids, scores, strict=True), key=lambda pair: -pair[1])

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _fill(request: PredictRequest, name: str, values: Sequence[Any], shape: list[int]) -> None:
    tensor = request.inputs[name]
    for size in shape:
        tensor.tensor_shape.dim.add(size=size)
    if name in ("timestamp", "history_timestamp", "history_label"):
        tensor.dtype = tf.int64.as_datatype_enum
        try:
            if any(int(value) != float(value) for value in values):
                raise ValueError
            tensor.int64_val.extend(map(int, values))
        except (TypeError, ValueError, OverflowError):
            raise UserError(f"{name}: expected a whole number in every value.") from None
    else:
        tensor.dtype = tf.string.as_datatype_enum
        tensor.string_val.extend(
            [b"" if value is None else str(value).encode() for value in values]
        )
