import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from a2dcdr.embedding_store.root import Root
from a2dcdr.model.batches import KeyedTimelines, make_batch
from a2dcdr.model.signatures import signature_inputs
from a2dcdr.model.version import Version


@pytest.fixture(scope="module")
def files(root):
    return Root(root).version(1)


@pytest.fixture(scope="module")
def graph(files):
    return SavedModel.FromString((files.dense / "saved_model.pb").read_bytes()).meta_graphs[0]


def warm_up_calls(files):
    path = files.dense / "assets.extra" / "tf_serving_warmup_requests"
    for record in tf.data.TFRecordDataset(str(path)):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        yield request.model_spec.signature_name, inputs


@pytest.mark.skipif(sys.platform != "linux", reason="The library's name is Linux's.")
def test_every_signature_runs_in_the_cpp_loader_without_project_code(files, graph, tmp_path):
    version, random = Version(files), np.random.default_rng(0)
    events = {"keys": random.integers(0, 9, (6, 5)), "timestamp": np.arange(6) * 1000}
    events |= {"domain": np.arange(6) % 2, "label": np.arange(6) % 2, "scored": np.ones(6)}
    timelines = KeyedTimelines.of(np.array([0, 6]), events)
    rows, batch = make_batch(timelines, timelines.keys, np.zeros((2, 0, 3), np.int32), 8)
    calls = dict(warm_up_calls(files))
    calls["timelines"] = {"rows": version.tables.rows.take("values", rows), **batch._asdict()}
    calls["serving_default"]["rows"] = random.normal(size=(1, 100, 16)).astype(np.float16)
    for name, inputs in signature_inputs(version.description).items():
        shapes = {
            key: ([size or 2 for size in shape], kind) for key, (shape, kind) in inputs.items()
        }
        calls.setdefault(
            name, {k: np.full(s, "1" if t is object else 1, t) for k, (s, t) in shapes.items()}
        )
    assert set(calls) == set(graph.signature_def) - {"__saved_model_init_op"}

    requests, expected = [], []
    for name, inputs in calls.items():
        signature, fed = graph.signature_def[name], {}
        assert set(inputs) == set(signature.inputs)
        for key, tensor in signature.inputs.items():
            values = inputs[key].astype(str) if inputs[key].dtype == object else inputs[key]
            fed[tensor.name] = [tensor.dtype, values.shape, values.ravel().tolist()]
        requests.append({"inputs": fed, "outputs": [t.name for t in signature.outputs.values()]})
        outputs = version.dense.run(name, inputs, tuple(signature.outputs))
        expected += [outputs[key].ravel() for key in signature.outputs]
    (tmp_path / "calls.json").write_text(json.dumps(requests))

    library = Path(tf.sysconfig.get_lib(), "libtensorflow_cc.so.2")
    script = Path(__file__).with_name("load_in_cpp.py")
    # -I and -S leave the process with the standard library alone.
    line = [sys.executable, "-I", "-S", script, library, files.dense, tmp_path / "calls.json"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    found = [values for outputs in json.loads(result.stdout) for values in outputs]
    for ours, theirs in zip(expected, found, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-5)


def test_the_export_holds_no_table_no_training_network_and_no_special_op(files, graph):
    nodes = [n for function in graph.graph_def.library.function for n in function.node_def]
    assert not {node.op for node in nodes if "Py" in node.op or "Xla" in node.op}
    assert not any(f.attr["_XlaMustCompile"].b for f in graph.graph_def.library.function)
    names = [node.variable.name for node in graph.object_graph_def.nodes if node.variable.name]
    assert names
    assert not [n for n in names if any(w in n for w in ("rows", "mmd", "club", "recon", "Adam"))]
    row_count = files.table("rows").size
    shapes = tf.train.list_variables(str(files.dense / "variables" / "variables"))
    assert not [shape for _, shape in shapes if row_count in shape]


def test_request_signatures_suit_tf_servings_batching(graph):
    for name in ("serving_default", "keys", "request_keys"):
        signature = graph.signature_def[name]
        for tensor in [*signature.inputs.values(), *signature.outputs.values()]:
            assert tensor.tensor_shape.dim[0].size == -1
