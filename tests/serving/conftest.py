import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from a2dcdr import Client
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.server import listening
from a2dcdr.serving.workers import reserved


@contextmanager
def serving(root, **changes):
    """One worker in this process. Yields its options, with the ports, and its service."""
    options = ServerOptions(root, port=0, rest_port=0, **changes)
    with (
        reserved(options) as options,
        tempfile.TemporaryDirectory() as scratch,
        listening(options, Path(scratch)) as service,
    ):
        yield options, service


@pytest.fixture(scope="session")
def server(root, tmp_path_factory):
    with serving(shutil.copytree(root, tmp_path_factory.mktemp("served") / "root")) as (options, _):
        yield options


@pytest.fixture(scope="session")
def address(server):
    return server.address(server.port)


@pytest.fixture(scope="session")
def client(address):
    with Client(address) as client:
        yield client


@pytest.fixture
def copy(continued, tmp_path):
    return shutil.copytree(continued, tmp_path / "root")
