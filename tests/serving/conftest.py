import pytest

from a2dcdr import Client
from a2dcdr.embedding_store.root import Root
from a2dcdr.serving.ranker import Ranker
from a2dcdr.serving.server import listening


@pytest.fixture(scope="session")
def address(root):
    with listening(Ranker(Root(root)), "127.0.0.1", 0) as address:
        yield address


@pytest.fixture(scope="session")
def client(address):
    with Client(address) as client:
        yield client
