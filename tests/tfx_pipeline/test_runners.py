"""The pipeline with Beam's work done by other processes."""

import shutil
from pathlib import Path

import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.steps import planning
from tests.fixtures import SEED_NOISE, SETTINGS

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
        assert len(list(Path(copy).glob("pipeline/ExampleGen/examples/*/Split-train/*"))) > 2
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
