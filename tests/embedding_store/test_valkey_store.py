import shutil
import signal

import pytest

import a2dcdr
from a2dcdr import UserError
from a2dcdr.embedding_store import valkey_server, valkey_store
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import StoreError
from tests import servers
from tests.embedding_store.toys import KEYS, publish, reader, rows
from tests.servers import Node, eventually


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node


def row_names(node):
    return node.client.keys("*}e*")


def test_a_publish_writes_only_changed_rows_and_collects_the_rest(node, tmp_path, monkeypatch):
    monkeypatch.setattr(valkey_store, "GRACE_SECONDS", 0)
    publish(tmp_path, node.url, 1)
    first = set(row_names(node))
    publish(tmp_path, None, 2, KEYS[:10], KEYS[10:15])
    assert (len(first), len(set(row_names(node)) - first)) == (300, 10)
    publish(tmp_path, None, 3, KEYS[:0])
    assert len(row_names(node)) == 295


def test_a_server_that_may_evict_is_refused_before_anything_is_written(node, tmp_path):
    node.client.config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(StoreError, match="Set it to noeviction"):
        publish(tmp_path, node.url, 1)
    assert (node.client.dbsize(), Root(tmp_path).manifest().store) == (0, None)


def test_a_full_server_leaves_the_old_version_serving(node, tmp_path):
    publish(tmp_path, node.url, 1)
    node.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        publish(tmp_path, None, 2)
    with reader(tmp_path) as store:
        with pytest.raises(StoreError, match="maxmemory"):
            store.record(b"ann", lambda _: b"x", 60)
        assert rows(store, tmp_path) == [1] * 300


def test_a_full_server_does_not_stop_a_rollback_or_forget(node, tmp_path):
    for value in (1, 2):
        publish(tmp_path, node.url, value, users=[b"ann", b"bo"])
    node.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="Version 1 is serving, but"):
        a2dcdr.rollback(tmp_path)
    a2dcdr.forget(tmp_path, "bo")
    with reader(tmp_path) as store:
        assert (rows(store, tmp_path), store.history(b"bo")[0]) == ([1] * 300, b"")


@pytest.mark.parametrize("loss", ["row", "everything"])
def test_a_loss_is_an_error_until_sync_repairs_it(node, tmp_path, loss):
    publish(tmp_path, node.url, 1)
    node.client.delete(row_names(node)[0]) if loss == "row" else node.client.flushall()
    with reader(tmp_path) as store:
        with pytest.raises(StoreError, match="a2dcdr sync"):
            rows(store, tmp_path) if loss == "row" else store.history(b"ann")
        a2dcdr.sync(tmp_path)
        assert (rows(store, tmp_path), store.history(b"ann")[0]) == ([1] * 300, b"1")


def test_a_root_moves_between_stores(node, tmp_path):
    publish(tmp_path, None, 1)
    publish(tmp_path, None, 2, KEYS[:10])
    with pytest.raises(UserError, match="sync --store"):
        reader(tmp_path, node.url)
    for url, expected in [(node.url, node.url), ("files", None)]:
        a2dcdr.sync(tmp_path, url)
        assert Root(tmp_path).manifest().store == expected
        with reader(tmp_path) as store:
            assert (rows(store, tmp_path, 1), store.history(b"ann")[0]) == ([1] * 300, b"2")


def test_a_copy_of_a_root_cannot_spoil_the_originals_keys(node, tmp_path):
    publish(tmp_path / "a", node.url, 1)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    a2dcdr.sync(tmp_path / "b")  # as if it had been moved, so only its versions give it away
    publish(tmp_path / "a", None, 2)
    with pytest.raises(StoreError, match="If it is a copy"):
        publish(tmp_path / "b", None, 3)
    a2dcdr.sync(tmp_path / "b", "files")
    publish(tmp_path / "b", node.url, 3)
    with reader(tmp_path / "a") as store:
        assert (rows(store, tmp_path / "a"), store.history(b"ann")[0]) == ([2] * 300, b"2")


def test_a_password_works_over_tls_and_is_never_stored_or_shown(tmp_path, monkeypatch):
    (crt, key), port, root = (
        servers.certificate(tmp_path, "store"),
        servers.free_port(),
        tmp_path / "r",
    )
    tls = ["--tls-port", port, "--tls-cert-file", crt, "--tls-key-file", key]
    with Node(tmp_path, *tls, "--tls-auth-clients", "no", "--requirepass", "s3cr@t"):
        url = f"valkeys://:s3cr%40t@127.0.0.1:{port}?ssl_ca_certs={crt}"
        publish(root, url, 1)
        assert not [f for f in root.rglob("*") if f.is_file() and b"s3cr" in f.read_bytes()]
        for wrong, cause in [
            (None, "A2DCDR_STORE_PASSWORD"),
            (url.replace("%40", "x"), "A2DCDR_STORE_PASSWORD"),
            (url.replace("%40", "/"), "Percent-encode"),
            (url.replace("//:", "//"), "Percent-encode"),
            (url.partition("?")[0], "certificate verify failed"),
        ]:
            with pytest.raises(UserError, match=cause) as caught:
                a2dcdr.sync(root, wrong)
            assert "s3cr" not in str(caught.value)
        monkeypatch.setenv("A2DCDR_STORE_PASSWORD", "s3cr@t")
        with reader(root) as store:
            assert rows(store, root) == [1] * 300


def test_the_switch_waits_for_replicas(node, tmp_path, monkeypatch):
    with Node(tmp_path, "--replicaof", "127.0.0.1", node.port) as replica:
        eventually(lambda: replica.client.info()["master_link_status"] == "up")
        publish(tmp_path, node.url, 1)
        assert len(row_names(replica)) == 300
        monkeypatch.setattr(valkey_server, "_REPLICA_SECONDS", 0.5)
        replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(StoreError, match="not keeping up"):
            publish(tmp_path, None, 2)
    assert Root(tmp_path).serving() == 1


def test_a_cluster_fills_evenly_and_survives_losing_a_primary_that_has_a_replica(tmp_path):
    with servers.cluster(tmp_path, replicas=1) as nodes:
        publish(tmp_path, nodes[0].url, 1)
        assert all(75 < len(row_names(node)) < 125 for node in nodes)
        with reader(tmp_path) as store:
            assert rows(store, tmp_path) == [1] * 300
            nodes[0].kill()  # It is the node that the URL names, too.
            with pytest.raises(StoreError):
                rows(store, tmp_path)
            assert eventually(lambda: rows(store, tmp_path)) == [1] * 300
            assert eventually(lambda: publish(tmp_path, None, 2))
            assert rows(store, tmp_path) == [2] * 300
