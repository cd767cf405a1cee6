"""Runs a SavedModel through TensorFlow's C API, which calls the loader that TF Serving uses.

Usage: load_in_cpp.py LIBRARY MODEL CALLS.json. It imports the standard library alone. A call is
{"inputs": {tensor: [dtype, shape, values]}, "outputs": [tensor]}. Prints each call's outputs.
"""

import ctypes as c
import json
import struct
import sys
from pathlib import Path

FORMATS = {1: "f", 3: "i", 9: "q", 19: "e"}  # by TF_DataType
STRING, STRING_BYTES = 7, 24


class Port(c.Structure):
    _fields_ = [("operation", c.c_void_p), ("index", c.c_int)]


library = c.CDLL(sys.argv[1], c.RTLD_GLOBAL)


def call(name, *arguments, returns=c.c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*arguments)
    return c.c_void_p(result) if returns is c.c_void_p else result


def check():
    if call("TF_GetCode", status, returns=c.c_int):
        sys.exit(call("TF_Message", status, returns=c.c_char_p).decode())


def ports(names):
    parts = [name.split(":") for name in names]
    found = [Port(call("TF_GraphOperationByName", graph, op.encode()), int(i)) for op, i in parts]
    return (Port * len(found))(*found)


def to_tensor(dtype, shape, values):
    if dtype == STRING:
        # A short TF_TString lies inline: its length times four, then its bytes.
        assert all(len(value) < STRING_BYTES - 1 for value in values)
        data = b"".join(struct.pack("B23s", 4 * len(v), v.encode()) for v in values)
    else:
        data = struct.pack(f"{len(values)}{FORMATS[dtype]}", *values)
    dimensions = (c.c_int64 * len(shape))(*shape)
    tensor = call("TF_AllocateTensor", dtype, dimensions, len(shape), c.c_size_t(len(data)))
    c.memmove(call("TF_TensorData", tensor), data, len(data))
    return tensor


def to_values(tensor):
    size = call("TF_TensorByteSize", tensor, returns=c.c_size_t)
    data = c.string_at(call("TF_TensorData", tensor), size)
    return memoryview(data).cast(FORMATS[call("TF_TensorType", tensor, returns=c.c_int)]).tolist()


status, graph, options = map(call, ["TF_NewStatus", "TF_NewGraph", "TF_NewSessionOptions"])
tags, folder = (c.c_char_p * 1)(b"serve"), sys.argv[2].encode()
session = call("TF_LoadSessionFromSavedModel", options, None, folder, tags, 1, graph, None, status)
check()
results = []
for request in json.loads(Path(sys.argv[3]).read_text()):
    inputs, outputs = request["inputs"], request["outputs"]
    fed = (c.c_void_p * len(inputs))(*(to_tensor(*value) for value in inputs.values()))
    fetched = (c.c_void_p * len(outputs))()
    feeds, fetches = (ports(inputs), fed, len(inputs)), (ports(outputs), fetched, len(outputs))
    call("TF_SessionRun", session, None, *feeds, *fetches, None, 0, None, status)
    check()
    results.append([to_values(c.c_void_p(tensor)) for tensor in fetched])
print(json.dumps(results))
