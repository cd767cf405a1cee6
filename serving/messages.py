"""The part of TF Serving's Predict messages that a client needs.

Their own modules import all of TensorFlow, which takes seconds. These are the same on the wire.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

PREDICT = "/tensorflow.serving.PredictionService/Predict"

# Each field's number and type. A list marks a repeated field, and a map is a list of entries.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Size": {"size": (1, "int64")},
    "Shape": {"dim": (2, ["Size"])},
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, ["float"]),
        "double_val": (6, ["double"]),
        "int_val": (7, ["int32"]),
        "string_val": (8, ["bytes"]),
        "int64_val": (10, ["int64"]),
        "bool_val": (11, ["bool"]),
    },
    "Entry": {"key": (1, "string"), "value": (2, "Tensor")},
    "Number": {"value": (1, "int64")},
    "Spec": {"name": (1, "string"), "version": (2, "Number"), "signature_name": (3, "string")},
    "Request": {
        "model_spec": (1, "Spec"),
        "inputs": (2, ["Entry"]),
        "output_filter": (3, ["string"]),
    },
    "Response": {"outputs": (1, ["Entry"]), "model_spec": (2, "Spec")},
}


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(
        name="predict.proto", package="a2dcdr", syntax="proto3"
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for key, (number, kind) in fields.items():
            field = message.field.add(name=key, number=number)
            field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
            kind = kind[0] if isinstance(kind, list) else kind
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    made = message_factory.GetMessages([file])
    return [made[f"{file.package}.{name}"] for name in names]


PredictRequest, PredictResponse = _classes("Request", "Response")
