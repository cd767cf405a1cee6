"""TFRecord files of tf.Example, read without TensorFlow and handed on as JSON Lines."""

import json
import struct
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError

from a2dcdr.data_tools import text_files
from a2dcdr.errors import UserError

# The wire format of tf.Example. A map is a list of entries there, which are left unparsed at first.
_MESSAGES = """name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
message_type { name: "Feature"
    field { name: "texts" number: 1 type_name: ".Bytes" }
    field { name: "floats" number: 2 type_name: ".Floats" }
    field { name: "integers" number: 3 type_name: ".Integers" } }
message_type { name: "Entry"
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: ".Feature" } }
message_type { name: "Features" field { name: "entries" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Example" field { name: "features" number: 1 type_name: ".Features" } }
"""


def example_blocks(path: Path) -> Iterator[tuple[None, bytes]]:
    example, member = _messages()["Example"].FromString, cache(_member)  # Most entries repeat.
    lines, size = [], 0
    for number, record in enumerate(_records(path), 1):
        try:
            lines.append(f"{{{','.join(map(member, example(record).features.entries))}}}")
        except DecodeError:
            raise UserError(f"{path}, record {number:,}: this is not a tf.Example.") from None
        size += len(lines[-1])
        if size > text_files.BLOCK:
            member.cache_clear()
            yield None, "\n".join(lines).encode()
            lines, size = [], 0
    yield None, "\n".join(lines).encode()


@cache
def _messages() -> dict[str, Any]:
    file = text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([file])


def _member(serialized: bytes) -> str:
    entry = _messages()["Entry"].FromString(serialized)
    value = _value(entry.value)  # Times never repeat, and `json` is slow with a lone number.
    return f"{json.dumps(entry.key)}:{value if isinstance(value, int) else json.dumps(value)}"


def _value(feature: Any) -> object:
    values: list[Any]
    if texts := feature.texts.value:
        values = [text.decode(errors="backslashreplace") for text in texts]
    else:
        # The shortest text of a float32 is what its writer meant: 24.9, not 24.899999618.
        values = list(feature.integers.value) or [
            float(str(np.float32(number))) for number in feature.floats.value
        ]
    return values[0] if len(values) == 1 else values or None


def _records(path: Path) -> Iterator[bytes]:
    with text_files.open_bytes(path) as file:
        for number in count(1):
            head = file.read(12)
            if not head:
                return
            if _intact(head, 8):
                (length,) = struct.unpack_from("<Q", head)
                if length > text_files.MAX_LINE:
                    raise UserError(f"{path}, record {number:,}: a record may have up to 2 MB.")
                if _intact(body := file.read(length + 4), length):
                    yield body[:length]
                    continue
            raise UserError(
                f"{path}, record {number:,}: the file is damaged, cut short or not a TFRecord "
                "file. A gzipped one needs a name that ends in .gz."
            )


def _intact(data: bytes, length: int) -> bool:
    """Whether the first `length` bytes are followed by their masked checksum."""
    crc = google_crc32c.value(data[:length])
    return data[length:] == struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
