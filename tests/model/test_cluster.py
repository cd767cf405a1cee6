import json
import socket

import pytest

from a2dcdr.cli.worker import serve_unless_chief, worker
from a2dcdr.errors import UserError
from a2dcdr.model.cluster import Cluster
from a2dcdr.model.parameter_servers import ParameterServers
from tests.fixtures import SETTINGS, settings

JOBS = {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2", "[::1]:3"], "ps": ["127.0.0.1:4"]}


def config(job="chief", index=0, **jobs):
    cluster = {name: addresses for name, addresses in (JOBS | jobs).items() if addresses}
    task = {"type": job, "index": index}
    return json.dumps({"cluster": cluster, "task": task, "environment": "cloud"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "need the variable TF_CONFIG"),
        ("{cluster", "TF_CONFIG: Invalid JSON"),
        (config(ps=[]), "TF_CONFIG, cluster.ps: Field required"),
        (config(chief=[]), "cluster.chief: Field required"),
        (config(chief=["a:1", "b:1"]), "cluster.chief: List should have at most 1"),
        (config(evaluator=["a:1"]), "cluster.evaluator: Extra"),
        (config(ps=["a"]), 'expected HOST:PORT, got "a"'),
        (config(ps=["a:70000"]), "expected HOST:PORT"),
        (config(ps=JOBS["chief"]), "lists 127.0.0.1:1 twice"),
        (config("master"), "task.type: Input should be 'chief', 'worker' or 'ps'"),
        (config("worker", 2), "worker 2, but its cluster has only 2"),
    ],
)
def test_a_wrong_tf_config_is_explained(monkeypatch, text, message):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match=message):
        Cluster()


def test_a_task_that_never_comes_up_is_named(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        up, down = (f"127.0.0.1:{each.getsockname()[1]}" for each in (listening, silent))
        monkeypatch.setenv("TF_CONFIG", config(worker=[up], ps=[down]))
        with pytest.raises(UserError, match=rf"No answer from ps 0 \({down}\) in 0.1 s"):
            Cluster().wait(0.1)


def test_a_task_on_loopback_is_refused_where_other_machines_could_reach_it(monkeypatch, tmp_path):
    monkeypatch.setattr("a2dcdr.model.cluster._ROUTES", routes := tmp_path / "route")
    monkeypatch.setenv("TF_CONFIG", config("worker", 1))
    routes.write_text("Iface Destination\n")
    Cluster().check_exposure()
    routes.write_text("Iface Destination\neth0 00000000\n")
    with pytest.raises(UserError, match=r"worker 1 \(\[::1\]:3\) on loopback"):
        Cluster().check_exposure()


def test_only_the_chief_trains_and_only_the_others_serve(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config("ps"))
    with pytest.raises(UserError, match="Only the chief trains"):
        ParameterServers(timeout=1)

    monkeypatch.setenv("TF_CONFIG", config("chief"))
    with pytest.raises(UserError, match="makes this task the chief"):
        worker()


def test_tf_config_is_read_only_if_the_settings_ask_for_servers(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{")
    serve_unless_chief(SETTINGS)
    with pytest.raises(UserError, match="Invalid JSON"):
        serve_unless_chief(settings(training__strategy="parameter_servers"))
