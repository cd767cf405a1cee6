"""Tensors in the JSON of TF Serving's REST interface."""

import json
from base64 import b64decode
from itertools import chain
from typing import Any

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError
from a2dcdr.serving.tensors import Tensor


def from_lists(name: str, nested: Any) -> Tensor:
    """Takes a value, a list, or a list of equally long lists."""
    shape: list[int] = []
    values = [nested]
    while (types := set(map(type, values))) == {list} and len(shape) < 3:
        shape.append(len(values[0]))
        if any(len(value) != shape[-1] for value in values):
            raise UserError(f'{name[:80]}: expected lists of one length. Pad them with "".')
        values = list(chain.from_iterable(values))
    try:
        if types == {str}:
            return Tensor("string", shape, list(map(str.encode, values)))
        if types <= {str, dict} and (types or not name.endswith(("timestamp", "label"))):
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


def _to_bytes(value: str | dict[str, str]) -> bytes:
    if isinstance(value, dict):
        return b64decode(value["b64"], validate=True)
    return value.encode()
