"""A call's tensors, as they come from gRPC, from JSON or from Python, before they are checked."""

import json
from base64 import b64decode
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError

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


def from_lists(name: str, nested: Any) -> Tensor:
    """Takes a value, a list, or a list of equally long lists."""
    shape: list[int] = []
    values = [nested.tolist() if isinstance(nested, np.ndarray) else nested]
    while (types := set(map(type, values))) and types <= {list, tuple} and len(shape) < 3:
        shape.append(len(values[0]))
        if any(len(value) != shape[-1] for value in values):
            raise UserError(f'{name[:80]}: expected lists of one length. Pad them with "".')
        values = list(chain.from_iterable(values))
    try:
        if types == {str}:
            return Tensor("string", shape, list(map(str.encode, values)))
        if types <= {str, bytes, dict} and (types or not name.endswith(("timestamp", "label"))):
            return Tensor("string", shape, [_to_bytes(value) for value in values])
        if types <= {int}:
            return Tensor("integer", shape, np.array(values, np.int64))
        if types <= {int, float, bool}:
            return Tensor("other number", shape, np.array(values, np.float64))
    except (ValueError, TypeError, KeyError, OverflowError):
        pass
    return Tensor("other", shape, [])


def from_json(body: bytes) -> tuple[str, dict[str, Any], bool]:
    """A REST request's signature and inputs, and whether they came as `instances`."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        raise UserError("The body is not valid JSON.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise UserError('Expected a JSON object with either "instances" or "inputs".')
    signature, columns = request.get("signature_name", ""), request.get("inputs")
    if by_row := "instances" in request:
        rows = request["instances"]
        alike = isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
        if not alike or any(row.keys() != rows[0].keys() for row in rows):
            raise UserError("instances: expected a list of objects, all with the same inputs.")
        columns = {name: [row[name] for row in rows] for name in rows[0]}
    if not isinstance(columns, dict) or not isinstance(signature, str):
        raise UserError(
            "Expected an object of named tensors in inputs, and text in signature_name."
        )
    return signature, columns, by_row


def to_lists(values: Array) -> list[Any]:
    if values.dtype != object:
        return values.tolist()
    return [[text.decode() for text in row] for row in values]


def _to_bytes(value: str | bytes | dict[str, str]) -> bytes:
    if isinstance(value, dict):
        return b64decode(value["b64"], validate=True)
    return value if isinstance(value, bytes) else value.encode()
