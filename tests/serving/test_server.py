"""The service as a stock TF Serving client sees it."""

import shutil

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from a2dcdr import Client, UserError
from a2dcdr.embedding_store.root import Root
from a2dcdr.serving.ranker import Ranker
from a2dcdr.serving.server import listening

NOW = 1_736_600_000_000
BASE = {"user_id": ["u1"], "domain": ["video"], "item_id": [["v1", "v2", "v3"]], "timestamp": [NOW]}
HISTORY = {
    "history_item_id": [["v4", "p4"]],
    "history_domain": [["video", "product"]],
    "history_label": [[1, 0]],
    "history_timestamp": [[NOW - 9000, NOW - 5000]],
}


def make_request(spec=None, **changes):
    request = PredictRequest(model_spec={"name": "a2dcdr", **(spec or {})})
    for name, value in (BASE | changes).items():
        if value is not None:
            request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
    return request


@pytest.fixture(scope="module")
def service(address):
    with grpc.insecure_channel(address) as channel:
        yield PredictionServiceStub(channel)


@pytest.fixture
def predict(service):
    return lambda **changes: tf.make_ndarray(
        service.Predict(make_request(**changes)).outputs["ctr"]
    )


def test_a_thousand_candidates_get_a_thousand_scores(service):
    request = make_request(item_id=[[f"v{i}" for i in range(1000)]], timestamp=None)
    response = service.Predict(request)
    ctr = tf.make_ndarray(response.outputs["ctr"])
    assert (ctr.shape, response.model_spec.version.value) == ((1, 1000), 1)
    assert ((ctr > 0) & (ctr < 1)).all()


def test_padding_batch_mates_and_candidate_order_change_no_score(predict):
    [alone] = predict(**HISTORY)
    [_, crowded] = predict(
        user_id=["u2", "u1"],
        domain=["product", "video"],
        timestamp=[NOW + 5, NOW],
        item_id=[["p1"] * 5, ["v3", "", "v1", "v2", ""]],
        history_item_id=[["p1", "p2", "p3", "p5"], ["", "p4", "v4", ""]],
        history_domain=[["product"] * 4, ["", "product", "video", ""]],
        history_label=[[1] * 4, [-1, 0, 1, 0]],
        history_timestamp=[[NOW - 1] * 4, [0, NOW - 5000, NOW - 9000, 0]],
    )
    np.testing.assert_allclose(crowded, [alone[2], 0, alone[0], alone[1], 0], atol=1e-6)


def test_a_history_in_the_request_replaces_the_stored_one(predict):
    np.testing.assert_array_equal(predict(**HISTORY), predict(user_id=["stranger"], **HISTORY))
    empty = HISTORY | {"history_item_id": [["", ""]]}
    np.testing.assert_array_equal(predict(**empty), predict(user_id=["stranger"]))
    assert not np.allclose(predict(**empty), predict())


def test_a_historys_item_features_default_to_the_last_known(predict):
    assert not np.allclose(predict(**HISTORY), predict(**HISTORY, history_topic=[["", ""]]))


def test_an_unknown_user_and_item_get_about_the_usual_click_rate(predict):
    [[ctr]] = predict(user_id=["stranger"], item_id=[["new"]])
    assert 0.2 < ctr < 0.5


def test_no_candidates_get_no_scores(predict):
    assert predict(item_id=np.empty((1, 0), object)).shape == (1, 0)


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"spec": {"name": "other"}}, "NOT_FOUND", "only the model a2dcdr"),
        ({"spec": {"version": {"value": 7}}}, "NOT_FOUND", "only version 1"),
        ({"spec": {"signature_name": "x"}}, "FAILED_PRECONDITION", "serving_default"),
        ({"spec": {"version_label": "x"}}, "INVALID_ARGUMENT", "labels"),
        ({"user_id": None}, "INVALID_ARGUMENT", "user_id is missing"),
        ({"colour": ["red"]}, "INVALID_ARGUMENT", "no input colour"),
        ({"user_id": [1]}, "INVALID_ARGUMENT", "user_id: expected a tensor of strings"),
        ({"timestamp": [1.5]}, "INVALID_ARGUMENT", "timestamp: expected a tensor of int64"),
        ({"timestamp": [NOW * 1000]}, "INVALID_ARGUMENT", "Unix milliseconds"),
        ({"timestamp": [NOW // 1000]}, "INVALID_ARGUMENT", "Unix milliseconds"),
        ({"item_id": ["v1"]}, "INVALID_ARGUMENT", "expected the shape [1, candidates], got [1]"),
        ({"topic": [["a"]]}, "INVALID_ARGUMENT", "expected the shape [1, 3], got [1, 1]"),
        ({"domain": ["music"]}, "INVALID_ARGUMENT", 'product and video, not "music"'),
        ({"price": [["1", "cheap", ""]]}, "INVALID_ARGUMENT", "Expected a number"),
        ({"user_id": ["u" * 2000]}, "INVALID_ARGUMENT", "longer than 1,024 bytes"),
        ({"history_item_id": [["v1"]]}, "INVALID_ARGUMENT", "history_domain is missing"),
        (HISTORY | {"history_label": [[2, 0]]}, "INVALID_ARGUMENT", "expected 0 or 1"),
    ],
)
def test_a_wrong_request_gets_tf_servings_status_and_the_cause(predict, changes, code, message):
    with pytest.raises(grpc.RpcError) as caught:
        predict(**changes)
    assert caught.value.code().name == code
    assert message in caught.value.details()


def test_a_small_message_cannot_claim_a_huge_shape(service):
    request = make_request()
    request.inputs["item_id"].tensor_shape.dim[1].size = 10**12
    with pytest.raises(grpc.RpcError, match="at most 100,000 values"):
        service.Predict(request)


def test_a_port_in_use_is_an_error(address):
    host, port = address.split(":")
    with pytest.raises(UserError, match="in use"), listening(None, host, int(port)):
        pass


def test_the_client_ranks_best_first_and_names_a_mistake(client):
    items = [f"v{i}" for i in range(9)]
    scores = client.score("u1", "video", items, timestamp=NOW)
    ranking = client.rank("u1", "video", items, timestamp=NOW)
    assert dict(ranking) == dict(zip(items, scores, strict=True))
    assert [ctr for _, ctr in ranking] == sorted(scores, reverse=True)
    stranger = client.score("new", "video", items, timestamp=NOW)
    assert client.score("u1", "video", items, timestamp=NOW, history=[]) == stranger
    with pytest.raises(UserError, match='not "music"'):
        client.rank("u1", "music", items)


def test_values_are_tidied_as_a_logs_are(predict):
    tidy = predict(price=[["", "", "5"]])
    untidy = predict(user_id=["u1 "], item_id=[[" v1", "v2", "v3"]], price=[["NA", "nan", " 5"]])
    np.testing.assert_array_equal(untidy, tidy)


def test_a_damaged_history_store_is_not_the_callers_mistake(root, tmp_path):
    copy = Root(shutil.copytree(root, tmp_path / "root"))
    ranker = Ranker(copy)
    (copy.path / "histories.sqlite").unlink()
    with listening(ranker, "127.0.0.1", 0) as address, Client(address) as client:
        with pytest.raises(grpc.RpcError) as caught:
            client.score("u1", "video", ["v1"])
        assert caught.value.code().name == "UNAVAILABLE"
    with pytest.raises(UserError, match=r"histories\.sqlite cannot be used"):
        Ranker(Root(copy.path))
