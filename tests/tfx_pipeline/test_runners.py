"""The pipeline with Beam's work done by other processes."""

import platform
import shutil
from pathlib import Path

import pytest

if platform.machine() == "aarch64":
    pytest.skip("TFX has no wheels for Linux on arm64.", allow_module_level=True)

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.object_store import names, upload
from a2dcdr.settings import Options
from a2dcdr.steps import planning
from a2dcdr.tfx_pipeline.local import attempting
from a2dcdr.tfx_pipeline.pipeline import create_pipeline
from tests.fixtures import SEED_NOISE, SETTINGS
from tests.object_stores import machine

pytestmark = pytest.mark.scale


@pytest.fixture
def second_day(root, days, continued, tmp_path, monkeypatch):
    """Continues a root in several shards, and expects what `fit` gives in one."""
    monkeypatch.setattr(planning, "EVENTS_PER_SHARD", 10_000)

    def run(*beam_args):
        copy = shutil.copytree(root, tmp_path / "root")
        outcome = a2dcdr.run(days[0], copy, SETTINGS, beam_args=beam_args)
        expected = Root(continued).manifest().entry(2).metrics
        assert (outcome.version, outcome.metrics["events"]) == (2, expected["events"])
        assert outcome.metrics["auc"] == pytest.approx(expected["auc"], abs=SEED_NOISE)
        for user in (b"u1", b"u2", b"u3"):
            assert Root(copy).histories.read(user) == Root(continued).histories.read(user) != b""
        assert len(list(Path(copy).glob("pipeline/*/ExampleGen/examples/*/Split-train/*"))) > 2
        print(f"AUC {outcome.metrics['auc']:.4f}, against {expected['auc']:.4f}")

    return run


def test_worker_processes_give_the_local_model(second_day):
    second_day("--direct_running_mode=multi_processing", "--direct_num_workers=2")


def test_a_dask_cluster_gives_the_local_model(second_day):
    from distributed import LocalCluster, get_task_stream

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        cluster.get_client(),
        get_task_stream() as tasks,
    ):
        second_day(
            "--runner=apache_beam.runners.dask.dask_runner.DaskRunner",
            f"--dask_client_address={cluster.scheduler_address}",
            "--dask_partition_size=1",
        )
    assert len({task["worker"] for task in tasks.data}) == 2


def test_components_on_different_machines_share_only_a_bucket(s3, log, days, continued, tmp_path):
    with machine(tmp_path / "first"):
        a2dcdr.fit(log, root := f"{s3}/root", SETTINGS)
        upload(days[0], day := f"{s3}/logs/day.csv")
    pipeline = create_pipeline([day], root, SETTINGS, Options())
    for component in pipeline.components:
        with machine(tmp_path / component.id), attempting(pipeline, root, None, "day") as attempt:
            outcome = attempt.launch(component.id)
    expected = Root(continued).manifest().entry(2).metrics["auc"]
    assert (outcome.version, outcome.report) == (2, f"{root}/reports/2.html")
    assert outcome.metrics["auc"] == pytest.approx(expected, abs=1e-4)
    with machine(tmp_path / "last"):
        a2dcdr.forget(root, "u1")
        assert names(f"{root}/pipeline") == ["metadata.sqlite"]
