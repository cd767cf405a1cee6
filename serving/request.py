"""Each signature's tensors, and a request's, checked and turned into arrays."""

import math
from collections.abc import Mapping
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from a2dcdr import protocol
from a2dcdr.data_tools.cells import MAX_VALUE_BYTES
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.errors import UserError
from a2dcdr.model.description import ModelDescription
from a2dcdr.protocol import MAX_USERS, MAX_VALUES
from a2dcdr.serving.tensors import Tensor
from a2dcdr.serving.values import list_text, number_text, respelled, trimmed

_LATEST_TIME = 10**13
_AXES = {"B": "users", "N": "candidates", "L": "history events", "E": "events"}
_HISTORY_NEEDS = ("history_item_id", "history_domain", "history_timestamp")


class Signature(NamedTuple):
    """Each tensor's NumPy type, and a letter or digit for each of its axes."""

    inputs: dict[str, tuple[str, str]]
    required: tuple[str, ...]
    outputs: dict[str, tuple[str, str]]


def signatures(schema: EventSchema) -> dict[str, Signature]:
    def events(prefix: str, axes: str) -> dict[str, tuple[str, str]]:
        kinds = dict.fromkeys(schema.fields, "object") | {"timestamp": "int64", "label": "int64"}
        return {prefix + name: (kind, axes) for name, kind in kinds.items()}

    user = dict.fromkeys(["user_id", *schema.context_fields], ("object", "B"))
    user["timestamp"] = ("int64", "B")
    history = events("history_", "BL")
    ranking = user | dict.fromkeys(schema.item_fields, ("object", "BN")) | history
    needed, ctr = ("user_id", "domain", "item_id"), {"ctr": ("float32", "BN")}
    terms = {"contributions": "BN3", "track_record": "BN2", "bias": "BN"}
    return {
        protocol.RANK: Signature(ranking, needed, ctr),
        protocol.EXPLAIN: Signature(
            ranking, needed, ctr | {name: ("float32", axes) for name, axes in terms.items()}
        ),
        protocol.RECOMMEND: Signature(
            user | history | {"top_k": ("int64", "B")},
            needed[:2],
            {"item_id": ("object", "BN")} | ctr,
        ),
        protocol.RECORD: Signature(
            {"user_id": ("object", "E")} | events("", "E"), needed, {"timestamp": ("int64", "E")}
        ),
    }


def decode(
    tensors: Mapping[str, Tensor], signature: Signature, description: ModelDescription
) -> dict[str, Array]:
    """Strings come back as object arrays of bytes, tidied as a log's are, and numbers as int64."""
    for name in tensors:
        if name not in signature.inputs:
            known = ", ".join(signature.inputs)
            raise UserError(f"The model has no input {name[:80]!r}; it has {known}.")
    with_history = any(name.startswith("history_") for name in tensors)
    for name in signature.required + _HISTORY_NEEDS * with_history:
        if name not in tensors:
            raise UserError(f"The input {name} is missing.")

    features = description.events.features
    numeric = {feature.name for feature in features if feature.numeric}
    sizes: dict[str, int] = {}
    arrays = {}
    for name, (kind, axes) in signature.inputs.items():
        if name not in tensors:
            continue
        tensor = tensors[name]
        _check_shape(name, list(tensor.shape), axes, sizes)
        if kind == "object":
            values = _strings(name, tensor, name.removeprefix("history_") in numeric)
            if name in ("domain", "history_domain"):
                values = respelled(values, description.events.domain_names)
        else:
            values = _numbers(name, tensor)
        if missing := math.prod(tensor.shape) - len(values):
            if missing < 0:
                raise UserError(f"{name}: {len(values):,} values do not fit {list(tensor.shape)}.")
            values = np.concatenate([values[:-1], np.repeat(values[-1:], missing + 1)])
        arrays[name] = values.reshape(tensor.shape)
    for name, prefix in product((f.name for f in features if f.slots), ("", "history_")):
        if (lists := arrays.get(prefix + name)) is not None:
            split = np.frompyfunc(cache(partial(_list, description, name)), 2, 1)
            arrays[prefix + name] = np.transpose(split(arrays[f"{prefix}domain"].T, lists.T))
    return arrays


def _list(description: ModelDescription, feature: str, domain: bytes, text: bytes) -> bytes:
    return list_text(text, description.separator(domain.decode(errors="replace"), feature))


def _check_shape(name: str, shape: list[int], axes: str, sizes: dict[str, int]) -> None:
    if len(shape) != len(axes) or any(
        size < 0 or sizes.setdefault(axis, size) != size
        for axis, size in zip(axes, shape, strict=True)
    ):
        expected = ", ".join(str(sizes.get(axis, _AXES[axis])) for axis in axes)
        raise UserError(f"{name}: expected the shape [{expected}], got {shape[:8]}.")
    most = protocol.MAX_RECORDED if axes == "E" else MAX_USERS
    if not 1 <= shape[0] <= most or math.prod(shape) > MAX_VALUES:
        raise UserError(
            f"{name}: expected 1 to {most:,} {_AXES[axes[0]]} and at most {MAX_VALUES:,} values, "
            f"got the shape {shape}."
        )


def _strings(name: str, tensor: Tensor, numeric: bool) -> Array:
    if tensor.kind != "string":
        raise UserError(f"{name}: expected a tensor of strings.")
    values: Any = tensor.values if len(tensor.values) or 0 in tensor.shape else [b""]
    joined = b"".join(values)
    if len(joined) > MAX_VALUE_BYTES and max(map(len, values)) > MAX_VALUE_BYTES:
        raise UserError(f"{name}: a value is longer than {MAX_VALUE_BYTES:,} bytes.")
    values = trimmed(values, joined)
    if numeric:
        tidy = {text: number_text(name, text) for text in set(values)}
        values = [tidy[text] for text in values]
    return np.fromiter(values, object, len(values))


def _numbers(name: str, tensor: Tensor) -> Array:
    is_label = name.endswith("label")
    if tensor.kind != "integer" and not (is_label and tensor.kind == "other number"):
        raise UserError(f"{name}: expected a tensor of int64.")
    values = np.asarray(tensor.values if len(tensor.values) or 0 in tensor.shape else [0])
    if is_label:  # Padding may hold anything, so a wrong label is an error only where it is used.
        return np.where((values == 0) | (values == 1), values, -1).astype(np.int64)
    if name == "top_k":
        odd, expected = (values < 1) | (values > protocol.MAX_TOP_K), f"1 to {protocol.MAX_TOP_K:,}"
    else:
        # The last range is January 1970 in milliseconds, but the present in seconds.
        odd = (values < int(name == "timestamp")) | (values > _LATEST_TIME)
        odd, expected = odd | ((values >= 10**9) & (values < 10**10)), "Unix milliseconds"
    if odd.any():
        raise UserError(f"{name}: expected {expected}, got {values[odd][0]}.")
    return values.astype(np.int64)
