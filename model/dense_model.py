from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError

# Only TensorFlow 1's loader gives a session, and it announces that it is deprecated.
tf.get_logger().addFilter(lambda record: "saved_model.loader_impl" not in record.getMessage())


class DenseModel:
    """A SavedModel run as TF Serving runs it: in a session, by signature. Safe across threads."""

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        except (OSError, ValueError, tf.errors.OpError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UserError(f"The model in {folder} is damaged: {cause}") from None
        self._signatures = graph.signature_def

    def run(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        tensors = self._signatures[signature]
        return self._session.run(
            {name: tensor.name for name, tensor in tensors.outputs.items()},
            {tensor.name: inputs[name] for name, tensor in tensors.inputs.items()},
        )
