"""The service while things change or go wrong around it."""

import json
import os
import re
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import a2dcdr
from tests import servers
from tests.fixtures import command
from tests.servers import eventually
from tests.serving.conftest import serving
from tests.serving.test_server import BASE, HISTORY, make_request


def code_of(call):
    try:
        call()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def healthy(channel):
    return HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


@pytest.fixture(autouse=True)
def polling_often(monkeypatch):
    monkeypatch.setattr("a2dcdr.serving.server._POLL_SECONDS", 0.1)


@pytest.fixture(scope="module")
def expected(continued):
    """Each version's scores."""
    scores = {}
    for number in (1, 2):
        with a2dcdr.Ranker(continued, number) as ranker:
            scores[number] = ranker.predict(BASE | HISTORY)["ctr"][0]
    assert not np.allclose(*scores.values(), atol=1e-4)
    return scores


def test_versions_change_under_load_with_no_failure_and_no_mix(copy, store, expected):
    a2dcdr.rollback(copy, store)
    seen, done = [], threading.Event()
    with (
        serving(copy) as (server, service),
        grpc.insecure_channel(server.address(server.port)) as channel,
    ):
        stub = PredictionServiceStub(channel)

        def load():
            while not done.is_set():
                reply = stub.Predict(make_request(**HISTORY))
                seen.append(number := reply.model_spec.version.value)
                np.testing.assert_allclose(
                    reply.outputs["ctr"].float_val, expected[number], atol=1e-6
                )

        with ThreadPoolExecutor(1) as thread:
            calls = thread.submit(load)
            try:
                for number in (2, 1, 2):
                    a2dcdr.promote(copy, number)
                    eventually(lambda n=number: calls.done() or seen[-1] == n)
            finally:
                done.set()
            calls.result()
        pinned = stub.Predict(make_request({"version": {"value": 1}}, **HISTORY))
        np.testing.assert_allclose(pinned.outputs["ctr"].float_val, expected[1], atol=1e-6)
        assert list(service.deployment.engines) == [2, 1]


def test_a_version_that_cannot_load_leaves_the_old_one_serving(copy, caplog):
    a2dcdr.rollback(copy)
    (copy / "dense" / "2" / "saved_model.pb").write_bytes(b"")
    with serving(copy) as (server, service), a2dcdr.Client(server.address(server.port)) as client:
        a2dcdr.promote(copy)
        eventually(lambda: "Still serving version 1" in caplog.text)
        assert service.healthy and client.score("u1", "video", ["v1"])


def test_a_shard_that_is_down_gives_unavailable_until_it_is_back(copy, tmp_path):
    items = [f"v{i}" for i in range(50)]
    with servers.cluster(tmp_path) as nodes:
        a2dcdr.sync(copy, nodes[0].url)
        with serving(copy, cache_megabytes=0) as (server, _):
            address = server.address(server.port)
            with a2dcdr.Client(address) as client, grpc.insecure_channel(address) as channel:

                def score():
                    return client.score("u1", "video", items, timestamp=2 * 10**12)

                before = score()
                nodes[1].client.save()
                nodes[1].kill()
                assert {code_of(score) for _ in range(5)} == {"UNAVAILABLE"}
                eventually(lambda: not healthy(channel))
                nodes[1].start()
                assert eventually(score) == before
                eventually(lambda: healthy(channel))


def test_overload_is_refused_deadlines_are_kept_and_stopping_drains(root):
    with ThreadPoolExecutor(1) as thread, serving(root, queue=1) as (server, service):
        channel = grpc.insecure_channel(server.address(server.port))
        predict, admission = (
            PredictionServiceStub(channel).Predict,
            service.lines["serving_default"],
        )
        with admission:  # The place to run is taken.
            assert code_of(lambda: predict(make_request(), 0.2)) == "DEADLINE_EXCEEDED"
            eventually(lambda: b'code="DEADLINE_EXCEEDED"' in service.metrics.text())
            waiting = predict.future(make_request())
            eventually(lambda: admission._line)
            assert code_of(lambda: predict(make_request())) == "RESOURCE_EXHAUSTED"
            assert healthy(channel) and predict(make_request({"signature_name": "explain"}))
        assert waiting.result().outputs["ctr"].float_val

        admission.__enter__()
        last = predict.future(make_request())
        eventually(lambda: admission._line)
        stopped = thread.submit(eventually, lambda: code_of(lambda: healthy(channel)) != "OK")
        stopped.add_done_callback(admission.__exit__)
    assert last.result().outputs["ctr"].float_val


def test_mutual_tls_admits_only_clients_with_a_certificate(root, tmp_path):
    (crt, key), (own_crt, own_key) = (
        servers.certificate(tmp_path, n) for n in ("server", "client")
    )
    with serving(root, certificate=crt, key=key, client_ca=own_crt) as (server, _):
        for options, code in [
            ({"ca": crt, "certificate": own_crt, "key": own_key}, "OK"),
            ({"ca": crt}, "UNAVAILABLE"),
            ({}, "UNAVAILABLE"),
        ]:
            with a2dcdr.Client(server.address(server.port), **options) as client:
                assert code_of(lambda: client.score("u1", "video", ["v1"])) == code
        url, tls = (
            f"https://{server.address(server.rest_port)}/health",
            ssl.create_default_context(cafile=crt),
        )
        with pytest.raises(OSError):
            urlopen(url, context=tls)
        tls.load_cert_chain(own_crt, own_key)
        assert urlopen(url, context=tls).status == 200


def test_workers_share_histories_and_metrics_are_restarted_and_stop_when_told(copy):
    line = ["serve", "--root", copy, "--port", 0, "--rest-port", 0, "--workers", 2]
    with command(*line, background=True) as server:
        try:
            address, rest = (server.stderr.readline().split()[-1] for _ in range(2))
            assert address.startswith("127.0.0.1:")
            assert "in use" in command(*line[:4], address.split(":")[1]).stderr
            with a2dcdr.Client(address) as client:
                [(best, _)] = client.recommend("new", "video", 1)
                client.record([{"user_id": "new", "domain": "video", "item_id": best, "label": 1}])
            for _ in range(12):  # Each connection goes to either worker.
                with a2dcdr.Client(address) as client:
                    assert best not in dict(client.recommend("new", "video", 1000))
                    client.score("new", "video", ["v1", "unknown", ""])
            metrics = urlopen(f"http://{rest}/metrics").read().decode()
            for figure in ['requests_total{code="OK",signature="serving_default"} 12', "version 2"]:
                assert f"a2dcdr_{figure}.0" in metrics
            assert re.findall(r"\na2dcdr_\w*candidates_total (\d+)", metrics) == ["24", "12"]

            workers = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            os.kill(int(workers[0]), signal.SIGKILL)
            assert "Restarting" in server.stderr.readline()
            call = ["--user", "u1", "--domain", "video", "--server", address, "--json"]
            ranked = command("rank", "v1", "v2", "--explain", *call)
            assert len(json.loads(command("recommend", "-k", 3, *call).stdout)) == 3
        finally:
            server.terminate()
        assert (server.wait(), server.stderr.read()) == (0, "")
    best, worst = json.loads(ranked.stdout)
    assert best["ctr"] > worst["ctr"] and "other_encompassing" in best
    assert "Is a2dcdr serve running there?" in command("rank", "v1", *call).stderr
