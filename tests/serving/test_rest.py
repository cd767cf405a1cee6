import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.serving.test_server import BASE, HISTORY

ROW = {name: values[0] for name, values in (BASE | HISTORY).items()}
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("b64"), inner),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def post(server):
    def send(body, path="a2dcdr:predict"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            reply = urlopen(f"http://{server.address(server.rest_port)}/v1/models/{path}", data)
        except HTTPError as error:
            reply = error
        return reply.status, json.load(reply)

    return send


def test_rows_and_columns_get_grpcs_scores_in_tf_servings_shapes(post, client):
    expected = client.predict(BASE | HISTORY)["ctr"].tolist()
    assert post({"inputs": BASE | HISTORY}) == (200, {"outputs": expected})
    rows = [ROW, ROW | {"item_id": [{"b64": "djE="}, "v2", "v3"]}]
    assert post({"instances": rows}, "a2dcdr/versions/1:predict") == (
        200,
        {"predictions": expected * 2},
    )


def test_several_outputs_keep_their_names(post, client):
    row = {name: ROW[name] for name in ("user_id", "domain", "timestamp")}
    [answer] = post({"signature_name": "recommend", "instances": [row | {"top_k": 2}]})[1][
        "predictions"
    ]
    expected = client.recommend("u1", "video", 2, timestamp=ROW["timestamp"])
    assert list(zip(answer["item_id"], answer["ctr"], strict=True)) == expected


@pytest.mark.parametrize(
    ("body", "path", "status", "message"),
    [
        ({"inputs": BASE}, "other:predict", 404, "only the model"),
        ({"inputs": BASE}, "a2dcdr/versions/9:predict", 404, "only version 1"),
        ({"inputs": BASE}, "a2dcdr/labels/stable:predict", 400, "labels"),
        ({"inputs": BASE}, "a2dcdr:classify", 400, ":predict"),
        ({"inputs": BASE, "signature_name": "x"}, "a2dcdr:predict", 400, "signatures"),
        ({"inputs": BASE, "instances": []}, "a2dcdr:predict", 400, "either"),
        ({"instances": [ROW, ROW | {"item_id": ["v1"]}]}, "a2dcdr:predict", 400, "one length"),
        pytest.param(b"[" * 100_000, "a2dcdr:predict", 400, "not valid JSON", id="deep"),
        pytest.param(b" " * (16 << 20) + b" ", "a2dcdr:predict", 413, "16 MiB", id="large"),
    ],
)
def test_a_wrong_request_gets_its_status_and_cause(post, body, path, status, message):
    found, reply = post(body, path)
    assert found == status
    assert message in reply["error"]


@given(
    st.dictionaries(st.sampled_from([*ROW, "price", "history_price"]), JSON, min_size=1, max_size=2)
)
def test_any_json_is_answered_or_refused_as_the_callers_mistake(post, changes):
    assert post({"instances": [ROW | changes]})[0] in (200, 400)
    assert post({"inputs": BASE | HISTORY | changes})[0] in (200, 400)
