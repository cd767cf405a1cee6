"""Hosts a base path of SavedModels: on TF Serving if it is on PATH, or else in TensorFlow sessions.

The second keeps to TF Serving's rules for Predict, and batches as `batching.config` allows. It also
pads its replies, as other batching parameters may.
"""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc as service
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from a2dcdr.model.dense_model import DenseModel
from tests.servers import eventually, free_port

CONFIG = Path(__file__).parents[2] / "serving_config"
BATCHING = dict(
    re.findall(r"(?m)^(\w+)\W+(?:value: )?(\w+)", (CONFIG / "batching.config").read_text())
)


@contextmanager
def model_server(base):
    with (_real if shutil.which("tensorflow_model_server") else _in_sessions)(base) as address:
        yield address


@contextmanager
def _real(base):
    config, port = base.with_name("models.config"), free_port()
    config.write_text((CONFIG / "models.config").read_text().replace("/models/a2dcdr", str(base)))
    # It cannot be told to listen on loopback alone, but it can listen on a socket file.
    address = f"unix:{base.with_name(str(port))}"
    line = ["tensorflow_model_server", "--port=0", f"--grpc_socket_path={address[5:]}"]
    line += [f"--model_config_file={config}", "--enable_batching"]
    line += [f"--batching_parameters_file={CONFIG / 'batching.config'}"]
    with subprocess.Popen(line) as process, grpc.insecure_channel(address) as channel:

        def loaded():
            request = GetModelStatusRequest(model_spec={"name": "a2dcdr"})
            states = ModelServiceStub(channel).GetModelStatus(request).model_version_status
            return sum(s.state == s.AVAILABLE for s in states) == len(list(base.iterdir()))

        try:
            eventually(loaded)
            yield address
        finally:
            process.terminate()


@contextmanager
def _in_sessions(base):
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)])
    service.add_PredictionServiceServicer_to_server(_Sessions(base), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def _batched(model, signature, inputs, outputs):
    """Takes the worst case: if a batch has room, it is shared with a request that is longer."""
    count, size = len(next(iter(inputs.values()))), int(BATCHING["max_batch_size"])
    assert count <= size
    if BATCHING.get("enable_large_batch_splitting") == "true":
        size = int(BATCHING.get("max_execution_batch_size", size))
    found = []
    for start in range(0, count, size):
        part = {key: values[start : start + size] for key, values in inputs.items()}
        if size > 1:
            assert BATCHING.get("pad_variable_length_inputs") == "true", "The shapes differ."
            part = {k: _padded(v) if k.startswith("history_") else v for k, v in part.items()}
        found.append(model.run(signature, part, outputs))
    return {key: np.concatenate([each[key] for each in found]) for key in outputs}


def _padded(values):
    """As in TF Serving's batching_util.cc, every row gets the whole tensor's first value."""
    assert values.size, "Got empty tensor in batch of non-empty tensors."
    return np.concatenate([values, np.full_like(values, values.flat[0])], -1)


class _Sessions(service.PredictionServiceServicer):
    def __init__(self, base):
        self._base, self._models = base, {}

    def Predict(self, request, context):
        spec, code = request.model_spec, grpc.StatusCode
        numbers = [int(path.name) for path in self._base.iterdir()]
        number = spec.version.value if spec.HasField("version") else max(numbers)
        if spec.name != "a2dcdr" or number not in numbers:
            context.abort(code.NOT_FOUND, "No such servable.")
        if number not in self._models:
            self._models[number] = DenseModel(self._base / str(number))
        model, name = self._models[number], spec.signature_name or "serving_default"
        if name not in model.signatures:
            context.abort(code.FAILED_PRECONDITION, "No such signature.")
        signature = model.signatures[name]
        types = [{k: t.dtype for k, t in side.inputs.items()} for side in (signature, request)]
        if types[0] != types[1]:
            context.abort(code.INVALID_ARGUMENT, "The inputs do not match the signature's.")
        inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        try:
            found = _batched(model, name, inputs, tuple(request.output_filter or signature.outputs))
        except tf.errors.InvalidArgumentError as error:
            context.abort(code.INVALID_ARGUMENT, error.message)
        assert len({len(values) for values in [*inputs.values(), *found.values()]}) == 1
        response = PredictResponse()
        for key, values in found.items():
            if name != "keys" and key not in ("directions", "offsets"):
                values = np.concatenate([values, values[:, :1]], 1)
            response.outputs[key].CopyFrom(tf.make_tensor_proto(values))
        return response
