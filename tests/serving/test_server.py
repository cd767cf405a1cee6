"""The service as a stock TF Serving client sees it."""

import shutil

import grpc
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from a2dcdr import Client, Ranker, UserError
from tests.serving.conftest import serving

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


def test_a_domain_may_be_in_any_letter_case_as_in_a_log(predict):
    shouted = HISTORY | {"domain": ["Video"], "history_domain": [["VIDEO", "Product"]]}
    assert np.array_equal(predict(**shouted), predict(**HISTORY))


def test_an_impression_is_not_recorded_as_a_click_for_want_of_a_label(client):
    with pytest.raises(UserError, match="The input label is missing"):
        client.record([{"user_id": "y", "domain": "video", "item_id": "v1"}])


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
        ({"colour": ["red"]}, "INVALID_ARGUMENT", "no input 'colour'"),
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


def test_metadata_and_status_describe_the_model(address, service):
    spec = {"name": "a2dcdr"}
    reply = service.GetModelMetadata(
        GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    )
    described = SignatureDefMap.FromString(reply.metadata["signature_def"].value).signature_def
    assert set(described) == {"serving_default", "explain", "recommend", "record"}
    price = described["serving_default"].inputs["price"]
    assert (price.dtype, tf.TensorShape(price.tensor_shape)) == (tf.string, [None, None])
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        service.GetModelMetadata(GetModelMetadataRequest(model_spec=spec))
    with grpc.insecure_channel(address) as channel:
        status = ModelServiceStub(channel).GetModelStatus
        [loaded] = status(GetModelStatusRequest(model_spec=spec)).model_version_status
        assert (loaded.version, loaded.state) == (1, loaded.AVAILABLE)
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            status(GetModelStatusRequest(model_spec={"name": "other"}))


TENSORS = st.fixed_dictionaries(
    {"dtype": st.sampled_from([0, 1, 3, 7, 7, 7, 9, 9, 10, 19, 21])},
    optional={
        "tensor_shape": st.sampled_from(
            [[1], [1, 2], [1, 3], [1, 0], [0], [-1, 3], [1, 2**62], []]
        ).map(lambda shape: {"dim": [{"size": size} for size in shape]}),
        "string_val": st.lists(
            st.sampled_from([b"", b"video", b"\xff", b"1e999", b"1_0", b"\0"]), max_size=3
        ),
        "int64_val": st.lists(st.sampled_from([-(2**63), -1, 0, 1, 2, NOW, 2**63 - 1]), max_size=3),
        "float_val": st.lists(st.floats(width=32), max_size=2),
        "tensor_content": st.binary(max_size=16),
    },
)
INPUTS = [*BASE, *HISTORY, "price", "history_price", "device", "top_k", "label"]


@settings(max_examples=600)
@given(st.sampled_from(["", "explain", "recommend", "record"]), st.sampled_from(INPUTS), TENSORS)
def test_any_malformed_tensor_is_the_callers_mistake(service, signature, name, tensor):
    valid = {
        "recommend": HISTORY | {"item_id": None},
        "record": {"item_id": ["v1"], "user_id": ["x"], "label": [1]},
    }
    request = make_request({"signature_name": signature}, **valid.get(signature, HISTORY))
    request.inputs[name].CopyFrom(TensorProto(**tensor))
    try:
        assert np.isfinite(
            service.Predict(request)
            .outputs["timestamp" if signature == "record" else "ctr"]
            .float_val
        ).all()
    except grpc.RpcError as error:
        assert error.code().name == "INVALID_ARGUMENT", error.details()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timestamp": 9 * 10**12}, "a day ahead"),
        ({"label": 2}, "0 or 1"),
        ({"item_id": b"\xff"}, "UTF-8"),
    ],
)
def test_a_call_with_one_bad_event_records_none(client, change, message):
    event = {"user_id": "y", "domain": "video", "item_id": "v1", "label": 1, "timestamp": NOW - 1}
    with pytest.raises(UserError, match=message):
        client.record([event, event | {"user_id": "z"} | change])
    assert (
        len({client.score(user, "video", ["v1"], timestamp=NOW)[0] for user in ("y", "new")}) == 1
    )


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
    copy = shutil.copytree(root, tmp_path / "root")
    with serving(copy) as (server, _), Client(server.address(server.port)) as client:
        (copy / "logged.sqlite").write_bytes(b"")
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            client.score("u1", "video", ["v1"])
    with pytest.raises(UserError, match=r"logged\.sqlite cannot be used"):
        Ranker(copy)
