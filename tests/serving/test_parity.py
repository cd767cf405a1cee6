"""The same raw events score the same in training's forward pass, in `evaluate` and over gRPC."""

import numpy as np
import pytest
import tensorflow as tf

import a2dcdr
from a2dcdr.data_tools.timelines import cut, flatten, in_order
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.batches import make_batch
from a2dcdr.model.trainer import load_network
from a2dcdr.model.version import Version
from a2dcdr.steps.in_process import keyed
from tests.fixtures import read_rows, read_table, settings, write_rows

FEATURES = ["topic", "price", "device"]


@pytest.fixture(scope="module")
def events(log):
    """Two users with ties, blanks and unknown values; one spans several timelines."""
    random, rows = np.random.default_rng(0), read_rows(log)[:330]
    for i, row in enumerate(rows):
        row["user_id"] = "heavy" if i < 300 else "light"
        row["timestamp"] += 86_400_000 * (i // 100) - row["timestamp"] % 900_000
        if random.random() < 0.3:
            row[random.choice(FEATURES)] = random.choice(["", "123456"])
        if random.random() < 0.1:
            row["item_id"] = f"new{i}"
    unique = {identity(row): row for row in rows}
    return list(unique.values())


def ask(client, event, history):
    [ctr] = client.score(
        event["user_id"],
        event["domain"],
        [event["item_id"]],
        timestamp=event["timestamp"],
        context={"device": event["device"]},
        item_features={name: [event[name]] for name in ("topic", "price")},
        history=history,
    )
    return ctr


def identity(row):
    return row["user_id"], row["item_id"], row["domain"], row["timestamp"]


@pytest.fixture(scope="module")
def evaluated(events, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    a2dcdr.evaluate(write_rows(folder / "log.csv", events), root, predictions=folder / "ctr.csv")
    scores = {identity(row): row["ctr"] for row in read_rows(folder / "ctr.csv")}
    assert len(scores) == len(events)
    assert np.std(list(scores.values())) > 0.05
    return scores


def test_trainings_forward_pass_agrees_with_evaluate(events, evaluated, root, tmp_path):
    files = Root(root).version(1)
    version, network = Version(files), load_network(files)

    table = read_table(write_rows(tmp_path / "log.csv", events), features=FEATURES)
    timelines = cut(in_order([table], FEATURES), version.schema.domain_names, 8)
    assert len(timelines) == 3
    chunk = keyed(version.schema, timelines)
    positions = version.index.positions(chunk.keys, chunk.domain)
    used, batch = make_batch(chunk, positions, np.zeros((2, 0, 3), np.int32), 8)
    rows = version.tables.rows.take("values", used).astype(np.float32)
    logits = network(rows, tf.nest.map_structure(tf.constant, batch)).logits
    expected = [evaluated[identity(e)] for e in flatten(timelines)[0].to_pylist() if e["scored"]]
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), expected, atol=1e-5)


def test_grpc_agrees_with_evaluate_given_the_users_whole_log(events, evaluated, client):
    shuffled = list(np.random.default_rng(0).permutation(events))
    for event in events:
        ctr = ask(client, event, [row for row in shuffled if row["user_id"] == event["user_id"]])
        assert ctr == pytest.approx(evaluated[identity(event)], abs=1e-5)


def test_stored_histories_and_item_features_agree_with_evaluate(log, root, client, tmp_path):
    rows = read_rows(log)
    now = rows[-1]["timestamp"] + 60_000
    requests = {row["user_id"]: row | {"timestamp": now} for row in rows[:40]}
    path = write_rows(tmp_path / "log.csv", [*rows, *requests.values()])
    a2dcdr.evaluate(path, root, predictions=tmp_path / "ctr.csv")
    for row in read_rows(tmp_path / "ctr.csv")[-len(requests) :]:
        context = {"device": requests[row["user_id"]]["device"]}
        scores = client.score(
            row["user_id"], row["domain"], [row["item_id"]], timestamp=now, context=context
        )
        assert scores == [pytest.approx(row["ctr"], abs=1e-5)]


def test_a_domain_without_skips_scores_the_same_when_served(log, tmp_path):
    rows = [row for row in read_rows(log) if row["label"] or row["domain"] == "video"][:5000]
    a2dcdr.fit(write_rows(tmp_path / "log.csv", rows), tmp_path, settings(gate__min_auc=0))
    user = [row | {"user_id": "u", "price": str(i)} for i, row in enumerate(rows[:40])]
    for row in user[::5]:
        row["item_id"] += "new"
    a2dcdr.evaluate(write_rows(tmp_path / "u.csv", user), tmp_path, None, tmp_path / "ctr.csv")
    with a2dcdr.Ranker(tmp_path) as client:
        scores = [ask(client, event, user) for event in user]
        with pytest.raises(a2dcdr.UserError, match='no skips in "product"'):
            client.record([user[0] | {"domain": "product", "label": 0}])
    np.testing.assert_allclose(
        scores, [r["ctr"] for r in read_rows(tmp_path / "ctr.csv")], atol=1e-5
    )
