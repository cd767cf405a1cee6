"""A running server follows its root from store to store."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import a2dcdr
from tests.fixtures import SETTINGS
from tests.object_stores import machine
from tests.servers import eventually
from tests.serving.conftest import serving

pytestmark = pytest.mark.scale

CLICK = {"item_id": "v3", "domain": "video", "label": 1}


def record_while_moving(root, move, urls):
    """One user after another gets an event, and a regular gets one each time."""
    users, done = [], threading.Event()
    with serving(root) as (server, service), a2dcdr.Client(server.address(server.port)) as client:

        def load():
            while not done.wait(0.002):
                names = f"new{len(users)}", "regular"
                client.record([CLICK | {"user_id": name} for name in names])
                users.append(names[0].encode())

        def stores():
            return {engine.store for engine in service.deployment.engines.values()}

        with ThreadPoolExecutor(1) as thread:
            calls = thread.submit(load)
            try:
                for url in urls:
                    before = stores()
                    move(url)
                    eventually(lambda old=before: not stores() & old)
                    [store], so_far = stores(), users[:]
                    eventually(lambda s=store, u=so_far: all(s.history(each)[1] for each in u))
            finally:
                done.set()
            calls.result()
        assert users and client.score("regular", "video", ["v1"])
        return list(service.deployment.engines)


def test_no_event_is_lost_and_the_replaced_version_moves_too(copy, valkey, cluster):
    def move(url):
        a2dcdr.promote(copy, 1, url)

    assert record_while_moving(copy, move, [valkey.url, cluster.url, "files"]) == [1, 2]


def test_a_servers_own_file_follows_a_move_made_on_another_machine(log, valkey, tmp_path):
    def move(url):
        with machine(tmp_path / "laptop"):
            a2dcdr.sync(uri, url)

    a2dcdr.fit(log, uri := f"file://{tmp_path}/root", SETTINGS)
    record_while_moving(uri, move, [valkey.url, "files"])
