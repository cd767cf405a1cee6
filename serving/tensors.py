"""A call's tensors, before they are checked, and their form as protocol buffers."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array

STRING = 7
_FLOAT_VAL_TAG = bytes([5 << 3 | 2])
# By TensorFlow's number for each type: NumPy's name, and the field that holds the values.
_NUMBERS = {
    1: ("float32", "float_val"),
    2: ("float64", "double_val"),
    3: ("int32", "int_val"),
    9: ("int64", "int64_val"),
    10: ("bool", "bool_val"),
    19: ("float16", "half_val"),
}
DTYPES = {name: number for number, (name, _) in _NUMBERS.items()} | {"object": STRING}


class Tensor(NamedTuple):
    """The values are flat. As in TensorFlow, too few of them repeat the last."""

    kind: Literal["string", "integer", "other number", "other"]
    shape: Sequence[int]
    values: Sequence[Any] | Array


def from_proto(proto: Any) -> Tensor:
    shape = [dimension.size for dimension in proto.tensor_shape.dim]
    content = proto.tensor_content
    if proto.dtype == STRING and not content:
        return Tensor("string", shape, proto.string_val[:])
    name, field = _NUMBERS.get(proto.dtype, ("", ""))
    if not name or name == "float16" or len(content) % np.dtype(name).itemsize:
        return Tensor("other", shape, [])
    values = np.frombuffer(content, name) if content else np.array(getattr(proto, field)[:], name)
    return Tensor("integer" if name.startswith("int") else "other number", shape, values)


def to_array(proto: Any) -> Array:
    """Reads a reply, which TF Serving may pack in either of two ways."""
    tensor = from_proto(proto)
    dtype = object if tensor.kind == "string" else None
    return np.asarray(tensor.values, dtype).reshape(tensor.shape)


def fill(proto: Any, values: Array, packed: bool = False) -> None:
    """Stock clients read a reply's `float_val`, so only a request should be `packed`."""
    proto.dtype = DTYPES[values.dtype.name]
    for size in values.shape:
        proto.tensor_shape.dim.add().size = size
    if proto.dtype == STRING:
        proto.string_val.extend(values.ravel().tolist())
    elif packed:
        proto.tensor_content = values.tobytes()
    elif values.dtype == np.float32:
        # On the wire, `float_val` is these same bytes under another field's number.
        wire = type(proto)(tensor_content=values.tobytes()).SerializeToString()
        proto.MergeFromString(wire and _FLOAT_VAL_TAG + wire[1:])
    else:
        getattr(proto, _NUMBERS[proto.dtype][1]).extend(values.ravel().tolist())
