"""Each file goes through its own parser, and each of our command lines through ours."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from a2dcdr.cli.main import app
from tests.servers import PLACES

FOLDER = Path(__file__).parents[2] / "serving_config"


def parse(arguments):
    name, *options = arguments
    return typer.main.get_command(app).commands[name].make_context(name, options).params


def output_of(program, *arguments, **variables):
    if not (path := shutil.which(program, path=PLACES)):
        pytest.skip(f"{program} is not on PATH.")
    environment = os.environ | variables
    return subprocess.check_output([path, *arguments], cwd=FOLDER, env=environment, text=True)


def test_tf_serving_is_told_to_serve_every_version():
    config = text_format.Parse((FOLDER / "models.config").read_text(), ModelServerConfig())
    [model] = config.model_config_list.config
    assert (model.name, model.model_version_policy.HasField("all")) == ("a2dcdr", True)


def test_the_image_serves_by_default():
    dockerfile = pytest.importorskip("dockerfile", reason="It has no wheels for Linux on arm64.")
    last = dockerfile.parse_file(str(FOLDER / "Dockerfile"))[-1]
    assert (last.cmd.upper(), parse(last.value)["rest_port"]) == ("CMD", 8501)


def test_compose_accepts_its_file_and_publishes_ports_on_loopback_alone():
    text = output_of(
        "docker-compose", "config", "--format=json", ROOT="/m", A2DCDR_STORE_PASSWORD="x"
    )
    services = json.loads(text)["services"]
    assert parse(services["service"]["command"])["tf_serving"] == "tf-serving:8500"
    assert parse(services["sync"]["command"])["store"] == "valkey://valkey:6379"
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }


def test_the_manifests_fit_kubernetes_schemas():
    deployment, service = yaml.safe_load_all((FOLDER / "kubernetes.yaml").read_text())
    for resource in (deployment, service):
        kubernetes_validate.validate(resource, "1.31", strict=True)
    assert parse(deployment["spec"]["template"]["spec"]["containers"][0]["args"])["workers"] == 2


def test_kustomize_adds_tf_servings_configuration():
    kinds = {each["kind"]: each for each in yaml.safe_load_all(output_of("kubectl", "kustomize"))}
    assert set(kinds["ConfigMap"]["data"]) == {path.name for path in FOLDER.glob("*.config")}
