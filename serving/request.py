"""A Predict request's tensors, checked and turned into arrays."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from a2dcdr.data_tools.logs import MAX_VALUE_BYTES, NO_NUMBER, PADDING
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.errors import UserError

MAX_MESSAGE_BYTES = 16 << 20
MAX_USERS = 256
MAX_VALUES = 100_000  # in one tensor: candidates, or history events, over all the users

_PADDING = PADDING.encode()
_NO_NUMBER = {text.encode() for text in NO_NUMBER}
_LATEST_TIME = 10**13
_AXES = {"B": "users", "N": "candidates", "L": "history events"}
_NUMBER_TYPES = {
    "timestamp": (tf.int64, tf.int32),
    "history_timestamp": (tf.int64, tf.int32),
    "history_label": (tf.int64, tf.int32, tf.float32, tf.float64, tf.bool),
}


def decode(tensors: Mapping[str, TensorProto], schema: EventSchema) -> dict[str, Array]:
    """Strings come back as object arrays of bytes, tidied as a log's are, and numbers as int64."""
    axes_of = dict.fromkeys(["user_id", "timestamp", *schema.context_fields], "B")
    axes_of |= dict.fromkeys(schema.item_fields, "BN")
    axes_of |= {f"history_{name}": "BL" for name in [*schema.fields, "timestamp", "label"]}
    required = ["user_id", "domain", "item_id"]
    if any(name.startswith("history_") for name in tensors):
        required += ["history_item_id", "history_domain", "history_timestamp"]
    for name in tensors:
        if name not in axes_of:
            raise UserError(f"The model has no input {name[:80]}; it has {', '.join(axes_of)}.")
    for name in required:
        if name not in tensors:
            raise UserError(f"The input {name} is missing.")

    sizes: dict[str, int] = {}
    arrays = {}
    for name, axes in axes_of.items():
        if name not in tensors:
            continue
        shape = [dimension.size for dimension in tensors[name].tensor_shape.dim]
        if len(shape) != len(axes) or any(
            size < 0 or sizes.setdefault(axis, size) != size
            for axis, size in zip(axes, shape, strict=True)
        ):
            expected = ", ".join(str(sizes.get(axis, _AXES[axis])) for axis in axes)
            raise UserError(f"{name}: expected the shape [{expected}], got {shape[:8]}.")
        if not 1 <= shape[0] <= MAX_USERS or math.prod(shape) > MAX_VALUES:
            raise UserError(
                f"{name}: expected 1 to {MAX_USERS} users and at most {MAX_VALUES:,} values, "
                f"got the shape {shape}."
            )
        arrays[name] = (_numbers if name in _NUMBER_TYPES else _strings)(name, tensors[name], shape)
    numeric = {feature.name for feature in schema.features if feature.numeric}
    for name, values in arrays.items():
        if name.removeprefix("history_") in numeric:
            values.flat[:] = [b"" if text.lower() in _NO_NUMBER else text for text in values.flat]
    return arrays


def _strings(name: str, tensor: TensorProto, shape: list[int]) -> Array:
    if tensor.dtype != tf.string.as_datatype_enum or tensor.tensor_content:
        raise UserError(f"{name}: expected a tensor of strings, in string_val.")
    values = [value.strip(_PADDING) for value in tensor.string_val]
    missing = math.prod(shape) - len(values)
    if missing < 0:
        raise UserError(f"{name}: {len(values):,} values do not fit the shape {shape}.")
    if max(map(len, values), default=0) > MAX_VALUE_BYTES:
        raise UserError(f"{name}: a value is longer than {MAX_VALUE_BYTES:,} bytes.")
    # As in TensorFlow, a tensor with too few values repeats its last.
    return np.array(values + (values[-1:] or [b""]) * missing, object).reshape(shape)


def _numbers(name: str, tensor: TensorProto, shape: list[int]) -> Array:
    if tensor.dtype not in [dtype.as_datatype_enum for dtype in _NUMBER_TYPES[name]]:
        raise UserError(f"{name}: expected a tensor of int64.")
    try:
        values = tf.make_ndarray(tensor)
    except ValueError:
        raise UserError(f"{name}: the values do not fit the shape {shape}.") from None
    if name == "history_label":
        return np.where(np.isin(values, (0, 1)), values, -1).astype(np.int64)
    odd = (
        (values < int(name == "timestamp"))
        | (values > _LATEST_TIME)
        | ((values >= 10**9) & (values < 10**10))
    )
    if odd.any():  # The last range is January 1970 in milliseconds, but the present in seconds.
        raise UserError(f"{name}: expected Unix milliseconds, got {values[odd][0]}.")
    return values.astype(np.int64)
