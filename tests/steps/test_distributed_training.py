"""Training under each strategy, by the real command line and on real servers."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.cluster import Task
from tests.fixtures import FLAGS, SEED_NOISE, SETTINGS, settings
from tests.servers import eventually, free_port

pytestmark = pytest.mark.scale

ON_SERVERS = "--set=training.strategy=parameter_servers"
LONGER = "--set=training.daily_epochs=5"  # Leaves time to kill a task in the middle.


def start(*arguments, before=(), stderr=subprocess.PIPE, **variables):
    line = [sys.executable, "-m", *before, "a2dcdr", *map(str, arguments)]
    return subprocess.Popen(line, env=os.environ | variables, text=True, stderr=stderr)


def fit(log, root):
    return "fit", log, "--root", root, *(f"--set={name}={value}" for name, value in FLAGS.items())


def ended(process, status=0):
    try:
        messages = process.communicate(timeout=600)[1]
    finally:
        process.kill()
    assert process.returncode == status, messages
    return messages


class Cluster:
    """Two workers and two parameter servers."""

    def __init__(self):
        sizes = {"chief": 1, "worker": 2, "ps": 2}
        ports = set()
        while len(ports) < sum(sizes.values()):
            ports.add(free_port())
        self.jobs = {
            job: [f"127.0.0.1:{ports.pop()}" for _ in range(size)] for job, size in sizes.items()
        }
        self.tasks = {}

    def start(self, job, index, *arguments, **options):
        config = {"cluster": self.jobs, "task": {"type": job, "index": index}}
        return start(*arguments, TF_CONFIG=json.dumps(config), **options)

    def fill(self):
        """Starts the tasks that are not running: workers by the command that a TFJob would use."""
        for job, command in [("worker", (*fit("log", "root"), ON_SERVERS)), ("ps", ["worker"])]:
            for index in range(2):
                if (job, index) not in self.tasks:
                    self.tasks[job, index] = self.start(job, index, *command, stderr=None)

    def wait_until_up(self):
        self.fill()
        for job in ("worker", "ps"):
            for index, address in enumerate(self.jobs[job]):
                eventually(Task(job, index, address).answers, 600)

    def chief(self, log, root, *flags):
        self.fill()
        self.tasks["chief", 0] = self.start("chief", 0, *fit(log, root), ON_SERVERS, *flags)
        return self.tasks["chief", 0]

    def kill(self, job, index):
        with self.tasks.pop((job, index)) as process:
            process.kill()

    def wait_for_second_epoch(self, root):
        """After the checkpoint, a worker is idle until steps come to it again."""
        eventually(lambda: (root / ".a2dcdr-checkpoint.npz").exists(), 600)
        before = cpu_ticks(self.tasks["worker", 1])
        eventually(lambda: cpu_ticks(self.tasks["worker", 1]) > before + 5, 600)


def cpu_ticks(process):
    return int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11])


@pytest.fixture(scope="module")
def tasks():
    # TensorFlow's servers listen on every interface.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/on_loopback.sh."
    cluster = Cluster()
    yield cluster
    for task in list(cluster.tasks):
        cluster.kill(*task)


@pytest.fixture(scope="module")
def unbroken(root, days, tmp_path_factory):
    """A longer second day, on one device."""
    copy = shutil.copytree(root, tmp_path_factory.mktemp("unbroken") / "root")
    a2dcdr.fit(days[0], copy, settings(training__daily_epochs=5))
    return copy


def assert_as_good(root, reference, version):
    """Also that no weight is stored under another name, which a later run would not take up."""
    roots = Root(root), Root(reference)
    aucs = [each.manifest().versions[version - 1].metrics["auc"] for each in roots]
    print(f"AUC of version {version}: {aucs[0]:.4f}, and {aucs[1]:.4f} on one device")
    assert aucs[0] == pytest.approx(aucs[1], abs=SEED_NOISE)
    ours, theirs = (np.load(each.version(version).training_state) for each in roots)
    assert set(ours) == set(theirs)
    if version > 1:
        parent = np.load(roots[0].version(version - 1).training_state)
        assert ours["earlier_steps:0"] == parent["iter:0"] < ours["iter:0"]


def test_two_devices_train_as_one_does_and_one_continues(log, days, continued, tmp_path):
    mirrored = *fit(log, tmp_path), "--set=training.strategy=mirrored"
    assert "among 2 devices" in ended(start(*mirrored, before=["tests.on_two_devices"]))
    assert_as_good(tmp_path, continued, 1)
    a2dcdr.fit(days[0], tmp_path, SETTINGS)
    assert_as_good(tmp_path, continued, 2)


def test_a_task_ends_cleanly_when_asked_to(tasks):
    tasks.wait_until_up()
    tasks.tasks["ps", 0].terminate()
    ended(tasks.tasks.pop(("ps", 0)))


def test_a_cluster_trains_two_days_as_one_device_does(tasks, log, days, continued, tmp_path):
    for version, day in enumerate([log, days[0]], 1):
        ended(tasks.chief(day, tmp_path))
        assert_as_good(tmp_path, continued, version)
    assert b"job:" not in (Root(tmp_path).version(2).dense / "saved_model.pb").read_bytes()


def test_a_run_outlives_a_killed_worker(tasks, root, days, unbroken, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    chief = tasks.chief(days[0], copy, LONGER)
    tasks.wait_for_second_epoch(copy)
    tasks.kill("worker", 1)
    assert "Going on without worker 1" in ended(chief)
    assert_as_good(copy, unbroken, 2)


def test_a_restarted_worker_is_taken_back(tasks, root, days, unbroken, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    chief = tasks.chief(days[0], copy, LONGER)
    tasks.wait_for_second_epoch(copy)
    chief.send_signal(signal.SIGSTOP)  # It must not finish while the worker starts.
    tasks.kill("worker", 0)
    tasks.wait_until_up()
    chief.send_signal(signal.SIGCONT)
    assert "Taking back worker 0" in ended(chief)
    assert_as_good(copy, unbroken, 2)


def test_a_killed_server_is_named_and_a_rerun_resumes(tasks, root, days, unbroken, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    chief = tasks.chief(days[0], copy, LONGER)
    tasks.wait_for_second_epoch(copy)
    tasks.kill("ps", 1)
    messages = ended(chief, status=1)
    assert f"Lost ps 1 ({tasks.jobs['ps'][1]}). Once every task is up" in messages
    assert "Traceback" not in messages
    assert Root(copy).serving() == 1

    assert "Resuming" in ended(tasks.chief(days[0], copy, LONGER))
    assert_as_good(copy, unbroken, 2)


def test_a_run_ends_if_one_worker_is_dead_and_the_other_silent(tasks, root, days, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    tasks.wait_until_up()
    chief = tasks.chief(days[0], copy, LONGER, "--set=training.cluster_timeout=3")
    assert any(line.startswith("Continuing") for line in chief.stderr)
    tasks.tasks["worker", 0].send_signal(signal.SIGSTOP)
    tasks.kill("worker", 1)
    assert "Lost worker 1" in ended(chief, status=1)
    tasks.kill("worker", 0)
