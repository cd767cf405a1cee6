"""Both forms through KFP's own message types, and the open-source one through `kfp.local`."""

import json
import re
import shutil
import sys
from datetime import datetime, timedelta, timezone
from urllib.parse import unquote

import pytest
import yaml
from google.protobuf.json_format import ParseDict

import a2dcdr
from a2dcdr import UserError
from a2dcdr.embedding_store.root import Root
from tests.fixtures import read_rows, settings, write_rows
from tests.tfx_pipeline.exports import (
    COMPONENTS,
    ODD,
    REPOSITORY,
    SETTINGS_FLAGS,
    assert_same_auc,
    export,
    needs_tfx,
    understood,
)

pytestmark = needs_tfx

RESOURCES = ["--image=team/a2dcdr:1", "--cpus=3", "--trainer-memory=32", "--gpus=2", "--env=A=b"]


def parsed(document):
    """Like the back end, this refuses a field that it does not know."""
    from kfp.pipeline_spec import pipeline_spec_pb2 as messages

    spec = ParseDict(document, messages.PipelineSpec())
    deployment = ParseDict(document["deploymentSpec"], messages.PipelineDeploymentConfig())
    tasks = dict(spec.root.dag.tasks)
    labels = {
        name: spec.components[t.component_ref.name].executor_label for name, t in tasks.items()
    }
    assert spec.schema_version == "2.1.0"
    assert not any(task.caching_options.enable_cache for task in tasks.values())
    return tasks, {name: deployment.executors[label].container for name, label in labels.items()}


def assert_resources(usual, trainer):
    assert (usual.image, [(e.name, e.value) for e in usual.env]) == ("team/a2dcdr:1", [("A", "b")])
    assert [each.resources.memory_limit for each in (usual, trainer)] == [8, 32]
    assert [each.resources.accelerator.count for each in (usual, trainer)] == [0, 2]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export(
        "kubeflow",
        f"/data/{ODD}%41/{{{{ ds }}}}.csv",
        "--root=/data/model",
        "--pvc=/data=shared",
        "--store=valkey://:s3cret@store:6379",
        "--secret=A2DCDR_STORE_PASSWORD=store/password",
        "--secret=/keys=bucket",
        *RESOURCES,
        *SETTINGS_FLAGS,
        out=tmp_path_factory.mktemp("kubeflow") / "pipeline.yaml",
    ).read_text(encoding="utf-8")


def test_each_component_is_a_task_that_is_retried_and_the_verdict_is_not(exported):
    tasks, containers = parsed(next(yaml.safe_load_all(exported)))
    names = [*map(str.lower, COMPONENTS), "verdict"]
    assert {name: list(task.dependent_tasks) for name, task in tasks.items()} == {
        name: names[:i][-1:] for i, name in enumerate(names)
    }
    assert [tasks[name].retry_policy.max_retry_count for name in names] == [2] * 8 + [0]
    assert tasks["trainer"].retry_policy.backoff_max_duration.seconds == 24 * 3600
    assert_resources(containers["survey"], containers["trainer"])
    assert containers["trainer"].resources.cpu_request == 3


def test_every_component_gets_the_volume_and_the_secrets(exported):
    from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig

    _, platform = yaml.safe_load_all(exported)
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert len(executors) == len(COMPONENTS) and "s3cret" not in exported
    for executor in executors.values():
        config = ParseDict(executor, KubernetesExecutorConfig())
        [volume], [files], [secret] = (
            config.pvc_mount,
            config.secret_as_volume,
            config.secret_as_env,
        )
        assert (volume.constant, volume.mount_path) == ("shared", "/data")
        assert (files.secret_name, files.mount_path) == ("bucket", "/keys")
        assert (secret.secret_name, secret.key_to_env[0].secret_key) == ("store", "password")


def test_the_cluster_finds_no_placeholder_in_the_users_text_or_in_our_code(exported):
    tasks, containers = parsed(next(yaml.safe_load_all(exported)))
    given = tasks["survey"].inputs.parameters
    flags, logs = (
        list(given[name].runtime_value.constant.list_value) for name in ("flags", "logs")
    )
    code = [container.command[-1] for container in containers.values()]
    assert not re.search(r"\$|\{\{", "".join([*flags, *logs, *code]))
    assert unquote(logs[0]).format(ds="A") == f"/data/{ODD}%41/A.csv"
    assert understood(map(unquote, flags))["settings"] == settings(ignored_domains=ODD)


def test_the_vertex_form_is_a_job_whose_inputs_all_have_producers(tmp_path):
    flags = ["--root=file:///bucket/model", "--vertex", "--gpu-type=NVIDIA_TESLA_T4", *RESOURCES]
    out = export("kubeflow", "file:///bucket/logs", *flags, out=tmp_path / "job.json")
    job = json.loads(out.read_text())
    tasks, containers = parsed(job["pipelineSpec"])
    assert job["runtimeConfig"]["gcsOutputDirectory"] == "/bucket/model/pipeline"
    assert {name: task.retry_policy.max_retry_count for name, task in tasks.items()} == (
        dict.fromkeys(["Prune", *COMPONENTS], 2) | {"SurveyVerdict": 0, "PublisherVerdict": 0}
    )
    assert set(tasks) >= set(re.findall('"producerTask": "(.*)"', out.read_text()))
    assert tasks["Survey"].dependent_tasks == ["Prune"]
    for name in tasks.keys() - {"Prune", "Survey"}:
        named = re.search(r"\['(.+?)'\]", tasks[name].trigger_policy.condition)[1]
        assert named in tasks[name].inputs.artifacts
    assert {container.image for container in containers.values()} == {"team/a2dcdr:1"}
    assert_resources(containers["Survey"], containers["Trainer"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--root=/data/../model --pvc=/data=shared", "would be lost"),
        ("--pvc=/data=shared", "would be lost"),
        ("--pvc=shared=/data", "Expected --pvc /DIR=CLAIM"),
        ("--pvc=/bucket=shared --secret=PASSWORD=store", "Expected --secret"),
        ("--env=A2DCDR_STORE_PASSWORD=s3cret", "Use --secret"),
        ("--vertex --pvc=/data=shared", "no Kubernetes volumes"),
        ("--vertex --gpus=1", "needs a --gpu-type"),
        ("--vertex file:///bucket/{{ds}}", "fills in no dates"),
        ("--vertex --root=/model", "/model must be a URI"),
    ],
)
def test_a_mistake_writes_no_file(tmp_path, arguments, message):
    usual = ["file:///bucket/logs", "--root=file:///bucket/model"]
    with pytest.raises(UserError, match=message):
        export("kubeflow", *usual, *arguments.split(), out=tmp_path / "pipeline.yaml")
    assert not list(tmp_path.iterdir())


def test_a_task_fails_when_its_command_does():
    from a2dcdr.tfx_pipeline.kubeflow_tasks import run_component

    with pytest.raises(SystemExit, match="Survey exited with 2"):
        run_component("Survey", ["--unknown"], [], "id", "yesterday", "ok")


def test_without_kfp_the_command_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kfp", None)
    with pytest.raises(UserError, match=r"\[kubeflow\] extra"):
        export("kubeflow", "logs", "--root=model", out=tmp_path / "pipeline.yaml")


def test_the_image_installs_the_extras_under_the_pins_of_its_python():
    dockerfile = pytest.importorskip("dockerfile", reason="It has no wheels for Linux on arm64.")
    steps = dockerfile.parse_file(str(REPOSITORY / "tfx_pipeline" / "Dockerfile"))
    [python] = {step.value[0].split("-")[0] for step in steps if step.cmd.upper() == "FROM"}
    [install] = [step.value[0] for step in steps if step.cmd.upper() == "RUN"]
    pins = re.search(r"/source/(constraints/\S+)", install)[1]
    assert python.replace(":", "-") in pins and "kfp==" in (REPOSITORY / pins).read_text()
    assert "/source[kubeflow,s3]" in install


@pytest.mark.scale
@pytest.mark.filterwarnings("ignore:You may be attemping")
def test_kfp_local_publishes_then_skips_a_repeat_and_fails_for_a_day_set_aside(
    log, days, fitted, tmp_path, capsys
):
    from kfp.components import load_component_from_file

    local = pytest.importorskip("kfp.local", reason="On Python 3.10, TFX holds kfp at 2.5.")
    (logs := tmp_path / ODD).mkdir()
    root, out = tmp_path / "my model", tmp_path / "pipeline.yaml"
    flags = [f"--root={root}", f"--pvc={tmp_path}=shared", *SETTINGS_FLAGS]
    export("kubeflow", logs / "{{ ds }}.csv", *flags, out=out)
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))
    pipeline = load_component_from_file(str(out))

    shutil.copy(log, logs / "2025-02-01.csv")
    pipeline(day="2025-02-01")
    assert_same_auc(root, fitted[0], 1)

    for days_ago in (0, 1):  # Midnight may pass meanwhile.
        shutil.copy(log, logs / f"{datetime.now(timezone.utc) - timedelta(days_ago):%F}.csv")
    pipeline()
    assert "no new events" in capsys.readouterr().out

    grown = write_rows(logs / "2025-02-02.csv", read_rows(log) + read_rows(days[0]))
    a2dcdr.fit(grown, root, settings(ignored_domains=ODD))
    a2dcdr.rollback(root)
    with pytest.raises(RuntimeError, match="verdict"):
        pipeline(day="2025-02-02")
    assert "Not published (set_aside): " in capsys.readouterr().out
    assert Root(root).serving() == 1
