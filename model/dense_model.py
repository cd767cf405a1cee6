from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import StoreError

# Only TensorFlow 1's loader gives a session, and it announces that it is deprecated.
tf.get_logger().addFilter(lambda record: "saved_model.loader_impl" not in record.getMessage())


class Dense(Protocol):
    """A dense SavedModel, wherever it runs. A wrong input raises `InvalidArgumentError`."""

    def run(
        self, signature: str, inputs: Mapping[str, Array], outputs: tuple[str, ...]
    ) -> dict[str, Array]: ...


class DenseModel:
    """A SavedModel run as TF Serving runs it: in a session, by signature. Safe across threads.

    With `inline`, a call runs wholly on its caller's thread. For a request's small ops, handing
    them to other threads costs more than it saves.
    """

    def __init__(self, folder: Path, inline: bool = False) -> None:
        self._folder = folder
        config = tf.compat.v1.ConfigProto()
        if inline:
            config.inter_op_parallelism_threads, config.intra_op_parallelism_threads = -1, 1
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            cause = str(error).strip().splitlines()[0]
            raise StoreError(f"The model in {folder} is damaged: {cause}") from None
        self.signatures = graph.signature_def
        self._calls: dict[object, tuple[Callable[..., Any], list[tuple[str, Any]]]] = {}

    def __str__(self) -> str:
        return str(self._folder)

    def run(
        self, signature: str, inputs: Mapping[str, Array], outputs: tuple[str, ...]
    ) -> dict[str, Array]:
        if (signature, outputs) not in self._calls:
            self._calls[signature, outputs] = self._prepare(signature, outputs)
        call, feeds = self._calls[signature, outputs]
        results = call(*[np.asarray(inputs[name], dtype) for name, dtype in feeds])
        return dict(zip(outputs, results, strict=True))

    def _prepare(
        self, signature: str, outputs: tuple[str, ...]
    ) -> tuple[Callable[..., Any], list[tuple[str, Any]]]:
        tensors = self.signatures[signature]
        feeds = [(name, tf.as_dtype(t.dtype).as_numpy_dtype) for name, t in tensors.inputs.items()]
        options = CallableOptions(
            feed=[tensors.inputs[name].name for name, _ in feeds],
            fetch=[tensors.outputs[name].name for name in outputs],
        )
        # The public `make_callable` resolves every tensor's name again on each call.
        return self._session._make_callable_from_options(options), feeds
