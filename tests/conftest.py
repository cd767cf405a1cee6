import os

os.environ["NO_GCE_CHECK"] = "true"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_USE_LEGACY_KERAS"] = "1"

import hypothesis
import pytest

import a2dcdr
from tests.fixtures import SETTINGS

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
