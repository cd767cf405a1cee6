"""Every way to deploy gives the same scores."""

import shutil
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

import a2dcdr
from a2dcdr.errors import StoreError
from tests.fixtures import read_rows
from tests.serving.conftest import serving
from tests.serving.model_server import model_server

NOW = 1_740_000_000_000
ITEMS = [*(f"v{i}" for i in range(30)), "new", "", "v1"]
OPTIONS = {"timestamp": NOW, "context": {"device": "phone"}}


@pytest.fixture(scope="module")
def reference(continued):
    with a2dcdr.Ranker(continued) as ranker:
        yield ranker


@pytest.fixture(scope="module", params=["files", "valkey", "cluster", "tf_serving"])
def deployed(request, continued, tmp_path_factory):
    root, options = shutil.copytree(continued, tmp_path_factory.mktemp("deployed") / "root"), {}
    with ExitStack() as stack:
        if request.param == "tf_serving":
            options["tf_serving"] = stack.enter_context(model_server(root / "dense"))
        elif request.param != "files":
            a2dcdr.sync(root, request.getfixturevalue(request.param).url)
        server, _ = stack.enter_context(serving(root, **options))
        yield stack.enter_context(a2dcdr.Client(server.address(server.port)))


@pytest.mark.parametrize("user", ["u1", "stranger"])
def test_scores_and_recommendations_are_the_rankers(deployed, reference, user):
    features = {"item_features": {"price": [str(i) for i in range(len(ITEMS))]}}
    for options in (OPTIONS, OPTIONS | features):
        ours, theirs = (
            each.score(user, "video", ITEMS, **options) for each in (deployed, reference)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    ours, theirs = (
        dict(each.recommend(user, "video", **OPTIONS)) for each in (deployed, reference)
    )
    assert ours == pytest.approx(theirs, abs=1e-6)


def test_the_next_request_sees_recorded_events(deployed, reference):
    events = [
        {"item_id": "v3", "domain": "video", "timestamp": NOW - 9000, "label": 0, "device": "tv"},
        {"item_id": "p4", "domain": "product", "timestamp": NOW - 5000, "label": 1, "device": ""},
    ]
    for _ in range(2):
        deployed.record([event | {"user_id": "newcomer"} for event in events])
    expected = reference.score("", "video", ITEMS, history=events, **OPTIONS)
    np.testing.assert_allclose(
        deployed.score("newcomer", "video", ITEMS, **OPTIONS), expected, atol=1e-6
    )
    deployed.record([{"user_id": "clicker", "item_id": "v3", "domain": "video", "label": 1}])
    assert "v3" not in dict(deployed.recommend("clicker", "video", 1000))


def test_the_next_days_log_does_not_add_recorded_events_twice(copy, reference, days):
    a2dcdr.rollback(copy)
    events = [row for row in read_rows(days[0]) if row["user_id"] == "u1"]
    with a2dcdr.Ranker(copy, 2) as ranker:
        ranker.record([row | {"timestamp": row["timestamp"] + 250} for row in events])
        a2dcdr.promote(copy)
        assert ranker.score("u1", "video", ITEMS, **OPTIONS) == reference.score(
            "u1", "video", ITEMS, **OPTIONS
        )


@pytest.mark.parametrize("domain", ["video", "product"])
def test_recommend_equals_brute_force_over_unseen_items(reference, log, domain, monkeypatch):
    monkeypatch.setattr("a2dcdr.serving.catalogue._BLOCK", 4)
    monkeypatch.setattr("a2dcdr.serving.catalogue._CHUNK", 50)
    reference._engine.catalogue.release()
    rows = [row for row in read_rows(log) if row["domain"] == domain]
    for user in ("u1", "u2", "u3", "u4"):
        history = [row for row in rows if row["user_id"] == user]
        unseen = sorted({row["item_id"] for row in rows} - {row["item_id"] for row in history})
        everything = reference.rank(user, domain, unseen, history=history, **OPTIONS)
        for k in (5, 1000):
            found = reference.recommend(user, domain, k, history=history, **OPTIONS)
            assert dict(found) == pytest.approx(dict(everything[:k]), abs=1e-6)


def test_the_terms_add_up_to_the_logit(deployed):
    for terms in deployed.explain("u1", "video", ITEMS[:5], **OPTIONS):
        ctr, _ = terms.pop("ctr"), terms.pop("item_id")
        assert sum(terms.values()) == pytest.approx(np.log(ctr / (1 - ctr)), abs=1e-4)
    own = [{"item_id": "v0", "domain": "video", "timestamp": NOW - 1}]
    [terms] = deployed.explain("", "video", ["v0"], history=own, **OPTIONS)
    assert terms["other_record"] == 0 != terms["own_record"]


def test_tf_serving_with_another_versions_weights_is_refused(copy, tmp_path):
    shutil.copytree(copy / "dense" / "1", tmp_path / "models" / "2")
    with (
        model_server(tmp_path / "models") as address,
        pytest.raises(StoreError, match="not the model that goes with"),
        serving(copy, tf_serving=address),
    ):
        pass


def test_the_bundle_scores_the_same_with_nothing_of_ours(continued, reference, log, tmp_path):
    assert a2dcdr.export_bundle(continued, tmp_path / "models") == tmp_path / "models" / "2"
    events = [row | {"timestamp": NOW - i // 12} for i, row in enumerate(read_rows(log)[:40])]
    events[20]["item_id"], events[21]["item_id"] = "", "a new item with a long id"
    events[-1], events[-2]["item_id"] = events[12], f"\xa0 {events[-2]['item_id']}\t"
    inputs = {"domain": ["video"] * 2, "device": ["phone", ""], "timestamp": [NOW, NOW - 9]}
    inputs |= {"item_id": [ITEMS] * 2}
    names = ["item_id", "domain", "timestamp", "label", "device"]
    inputs |= {f"history_{name}": [[row[name] for row in events]] * 2 for name in names}
    features = {
        f"history_{name}": [[row[name] for row in events]] * 2 for name in ("topic", "price")
    }
    features |= {name: [["5"] * len(ITEMS)] * 2 for name in ("topic", "price")}
    spaced = {"domain": [" video", "video\xa0"], "device": ["\tphone ", " "]}
    spaced |= {"item_id": [[f" {item}\xa0" for item in ITEMS], [f"{item}\n" for item in ITEMS]]}
    no_history = {name: [[], []] for name in inputs if name.startswith("history_")}
    cases = [("", {}), ("with_features", features), ("", no_history), ("", spaced)]
    with model_server(tmp_path / "models") as address, a2dcdr.Client(address, 60) as client:
        for signature, more in cases:
            expected = reference.predict(inputs | more | {"user_id": ["", ""]})["ctr"]
            found = client.predict(inputs | more, signature)["ctr"]
            np.testing.assert_allclose(found[:, : len(ITEMS)], expected, atol=1e-5)
        with pytest.raises(a2dcdr.UserError, match="knows the domains"):
            client.predict(inputs | {"domain": ["video", "music"]})
        with pytest.raises(grpc.RpcError, match="FAILED_PRECONDITION"):
            client.predict(inputs, "record")
