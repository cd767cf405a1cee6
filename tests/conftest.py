import os

os.environ["NO_GCE_CHECK"] = "true"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_USE_LEGACY_KERAS"] = "1"

import secrets
import shutil
from importlib.metadata import version

import hypothesis
import pytest

import a2dcdr
from a2dcdr.object_store import file_system
from a2dcdr.times import DAY
from tests import servers
from tests.fixtures import SETTINGS, read_rows, write_rows
from tests.object_stores import BUCKET, s3_server

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """A simulated log in which most users outgrow the history limit."""
    path = tmp_path_factory.mktemp("log") / "clicks.csv"
    a2dcdr.simulate(path, users=600, days=10, seed=1)
    return path


@pytest.fixture(scope="session")
def fitted(log, tmp_path_factory):
    root = tmp_path_factory.mktemp("fitted")
    return root, a2dcdr.fit(log, root, SETTINGS)


@pytest.fixture(scope="session")
def root(fitted):
    """A root with one published version. Tests that would change it work on a copy."""
    return fitted[0]


@pytest.fixture(scope="session")
def valkey(tmp_path_factory):
    """Roots have keys of their own, so tests that leave the server running can share it."""
    with servers.Node(tmp_path_factory.mktemp("valkey")) as node:
        yield node


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with servers.cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes[0]


@pytest.fixture(params=["files", "valkey", "cluster"])
def store(request):
    """The URL of each kind of store."""
    return "files" if request.param == "files" else request.getfixturevalue(request.param).url


@pytest.fixture(scope="session")
def days(log, tmp_path_factory):
    """Three logs that follow `log`: its own events, ten, twenty and thirty days later."""
    folder, rows = tmp_path_factory.mktemp("days"), read_rows(log)
    later = (
        [row | {"timestamp": row["timestamp"] + n * 10 * DAY} for row in rows] for n in (1, 2, 3)
    )
    return [write_rows(folder / f"{n}.csv", day) for n, day in enumerate(later, 2)]


@pytest.fixture(scope="session")
def continued(root, days, tmp_path_factory):
    """A root whose version 2 continued version 1 on the first of `days`."""
    copy = shutil.copytree(root, tmp_path_factory.mktemp("continued") / "root")
    assert a2dcdr.fit(days[0], copy, SETTINGS).version == 2
    return copy


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Mirrors, downloads and recorded events stay out of the user's own home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    """Starts an S3 server, and sets its variables for this process and its children."""
    if not version("tensorflow").startswith("2.16."):
        pytest.skip("tensorflow-io is built for TensorFlow 2.16.")
    with (
        s3_server(tmp_path_factory.mktemp("s3")) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        with file_system(BUCKET):
            yield variables


@pytest.fixture
def s3(s3_environment):
    """The URI of an empty folder on a real S3 server. Mark the test `scale`."""
    return f"{BUCKET}/{secrets.token_hex(4)}"
