"""Writers on two machines, with one root at a URI and one Valkey."""

import itertools
import shutil

import pytest

import a2dcdr
from a2dcdr.embedding_store import valkey_store
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.valkey_server import Server
from a2dcdr.errors import Overtaken
from tests.embedding_store.toys import KEYS, publish, reader, rows
from tests.object_stores import machine
from tests.servers import Node

USERS = [b"u%d" % number for number in range(8)]


@pytest.fixture
def uri(tmp_path, monkeypatch):
    monkeypatch.setattr(valkey_store, "GRACE_SECONDS", 0)
    return f"file://{tmp_path}/root"


def overtaken(uri, tmp_path, stalls, command, value):
    """Another machine publishes, just before the first of the command's sends that `stalls`."""
    send, stalled = Server.send, []

    def late(server, *commands):
        if stalls(commands):
            patch.undo()
            stalled.append(True)
            with machine(tmp_path / "rival"):
                publish(uri, None, value, KEYS[:10], users=USERS)
        return send(server, *commands)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Server, "send", late)
        try:
            command()
        except Overtaken:
            assert stalled
    if stalled:
        with reader(uri) as store:
            assert rows(store, uri)[:10] == [value] * 10
            assert {store.history(user)[0] for user in USERS} == {b"%d" % value}
    return bool(stalled)


@pytest.mark.parametrize("store", ["valkey", "cluster"], indirect=True)
def test_an_overtaken_writer_cannot_put_back_older_histories(uri, store, tmp_path):
    def stalls(commands):
        return any(str(part).endswith("}hu0'") for command in commands for part in command)

    publish(uri, store, 1)
    assert overtaken(uri, tmp_path, stalls, lambda: publish(uri, None, 2, users=USERS), 3)


@pytest.mark.scale
@pytest.mark.parametrize("store", ["valkey", "cluster"], indirect=True)
@pytest.mark.parametrize("name", ["publish", "rollback", "sync", "forget"])
def test_a_writer_overtaken_before_any_command_leaves_the_store_right(uri, store, tmp_path, name):
    command = {
        "publish": lambda: publish(uri, None, 0, KEYS[:10], users=USERS),
        "rollback": lambda: a2dcdr.rollback(uri),
        "sync": lambda: a2dcdr.sync(uri),
        "forget": lambda: a2dcdr.forget(uri, "u0"),
    }[name]
    for value in (1, 2):
        publish(uri, store, value, users=USERS)
    for step in itertools.count(1):
        sends = itertools.count(1 - step)
        if not overtaken(uri, tmp_path, lambda _, s=sends: next(s) == 0, command, 2 + step):
            break
        publish(uri, None, 2 + step, KEYS[:10], users=USERS)
    assert step > 8


def test_a_writer_that_stalls_before_the_fence_cannot_shut_the_later_one_out(uri, valkey, tmp_path):
    def stalls(commands):
        if commands[0][0] != "EVAL":
            return False
        names.extend(command[3] for command in commands)
        tokens.update(command[-1].encode() for command in commands)
        return True

    names, tokens = [], set()
    publish(uri, valkey.url, 1)
    assert overtaken(uri, tmp_path, stalls, lambda: a2dcdr.promote(uri), 2)
    assert len(names) == 64 and not tokens & set(valkey.client.mget(names))


def test_a_restored_root_and_a_full_server_are_not_shut_out(uri, tmp_path):
    with Node(tmp_path) as node:
        publish(uri, node.url, 1, users=[b"ann", b"bo"])
        shutil.copytree(tmp_path / "root", tmp_path / "backup")
        publish(uri, None, 2)
        shutil.rmtree(tmp_path / "root")
        (tmp_path / "backup").rename(tmp_path / "root")
        a2dcdr.sync(uri)
        node.client.config_set("maxmemory", 1)
        a2dcdr.forget(uri, "bo")
        with reader(uri) as store:
            assert (Root(uri).serving(), rows(store, uri)) == (1, [1] * 300)
            assert [store.history(user)[0] for user in (b"ann", b"bo")] == [b"1", b""]
