"""The Vertex job's commands, in order, on local folders."""

import json

import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from tests.fixtures import SETTINGS
from tests.tfx_pipeline.exports import (
    COMPONENTS,
    SETTINGS_FLAGS,
    assert_same_auc,
    export,
    needs_tfx,
)
from tests.tfx_pipeline.vertex_job import VertexJob

pytestmark = [needs_tfx, pytest.mark.scale]


@pytest.fixture
def job(tmp_path):
    """Makes jobs for the root `tmp_path / "root"`."""

    def make(name, log, *more):
        flags = [f"--root=file://{tmp_path}/root", "--vertex", *SETTINGS_FLAGS, *more]
        out = export("kubeflow", f"file://{log}", *flags, out=tmp_path / f"{name}.json")
        return VertexJob(out, name)

    return make


def test_a_published_day_and_a_repeat_succeed_and_only_the_last_keeps_artifacts(
    job, log, root, tmp_path
):
    first, repeat = job("first", log), job("repeat", log)
    assert first.run() == dict.fromkeys(["Prune", *COMPONENTS, "PublisherVerdict"])
    assert_same_auc(f"file://{tmp_path}/root", root, 1)
    assert list(first.folder.glob("ExampleGen_1/examples/Split-train/*"))

    assert repeat.run() == dict.fromkeys(["Prune", "Survey", "SurveyVerdict"])
    assert list(first.folder.parent.iterdir()) == [repeat.folder]

    kept = list(repeat.folder.rglob("*"))
    assert first.start("Survey") is None  # A retry that comes after a newer job has begun.
    assert kept and all(path.exists() for path in kept)


def test_a_refused_day_fails_with_the_gates_reason_and_so_does_its_repeat(job, log, days, tmp_path):
    a2dcdr.fit(log, root := f"file://{tmp_path}/root", SETTINGS)
    ended = job("refused", days[0], "--set=gate.min_auc=1").run()
    [judgement] = tmp_path.glob("root/pipeline/*/refused/Evaluator_1/blessing/judgement.json")
    reason = json.loads(judgement.read_text())["gate"]["reason"]
    assert ended.pop("PublisherVerdict") == f"Not published (refused): {reason}."
    assert ended == dict.fromkeys(["Prune", *COMPONENTS]) and Root(root).serving() == 1

    ended = job("repeat", days[0], f"file://{log}").run()
    assert ended.pop("SurveyVerdict").startswith("Not published (set_aside): ")
    assert ended == dict.fromkeys(["Prune", "Survey"])
