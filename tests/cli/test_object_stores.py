"""The commands, with logs and a root on a real S3 server."""

import json
import os
import signal

import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.object_store import upload
from tests.fixtures import SETTINGS, command, read_rows
from tests.object_stores import machine
from tests.servers import eventually, free_port

pytestmark = pytest.mark.scale


def test_a_model_is_trained_served_and_looked_after_from_different_machines(
    s3, log, days, fitted, tmp_path
):
    root, port, row = f"{s3}/model", free_port(), read_rows(days[0])[-1]
    upload(log, f"{s3}/logs/1.csv")
    with machine(tmp_path / "monday"):
        first = a2dcdr.fit(f"{s3}/logs", root, SETTINGS)
    assert first.metrics["auc"] == pytest.approx(fitted[1].metrics["auc"], abs=0.01)

    with machine(tmp_path / "server"):
        server = command("serve", "--root", root, "--port", port, "--workers", 1, background=True)
    try:
        assert any("Serving version 1" in line for line in server.stderr)
        upload(days[0], f"{s3}/logs/2.csv")
        with machine(tmp_path / "tuesday"):
            assert a2dcdr.fit(f"{s3}/logs/*.csv", root, SETTINGS).version == 2
        assert [path.name for path in tmp_path.glob("tuesday/**/?.csv")] == ["2.csv"]
        assert any("Now serving version 2" in line for line in server.stderr)
        request = row["user_id"], row["domain"], [row["item_id"]]
        with a2dcdr.Client(f"127.0.0.1:{port}") as client, a2dcdr.Ranker(root) as ranker:
            score = pytest.approx(ranker.rank(*request)[0][1], abs=1e-3)
            assert eventually(lambda: client.rank(*request)[0][1] == score)
    finally:
        server.send_signal(signal.SIGTERM)
        server.communicate()
    assert server.returncode == 0
    assert not [*tmp_path.glob("server/**/spans"), *tmp_path.glob("server/**/training.npz")]

    with machine(tmp_path / "laptop"):
        assert a2dcdr.evaluate(f"{s3}/logs/2.csv", root, against_version=1)["auc"] > 0.6
        assert (a2dcdr.export_bundle(root, tmp_path / "bundle") / "saved_model.pb").is_file()
        assert a2dcdr.forget(root, row["user_id"])["events"] > 0
        assert a2dcdr.rollback(root) == 1
    status = command("status", "--root", root, "--json")
    assert (status.returncode, json.loads(status.stdout)["serving"]) == (0, 1)
    assert Root(root).histories.read(row["user_id"].encode()) == b""
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and secret in f.read_bytes()]


@pytest.mark.parametrize("fault", ["AWS_SECRET_ACCESS_KEY", "S3_ENDPOINT"])
def test_a_store_that_refuses_or_is_down_does_not_pass_for_an_empty_one(s3, fault, monkeypatch):
    monkeypatch.setenv(fault, f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    result = command("rollback", "--root", s3)
    assert result.returncode == 1 and result.stderr.startswith(f"{s3}/index cannot be used")
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in result.stderr
