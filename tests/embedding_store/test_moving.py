"""A root that changes stores: its recorded events follow it, and `forget` reaches what it left."""

import json
import shutil

import pytest

import a2dcdr
from a2dcdr.embedding_store import recorded_file, valkey_recorded
from a2dcdr.embedding_store.publisher import Publisher
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import StoreError
from tests.embedding_store.toys import publish, reader, record, recorded, rows
from tests.servers import Node


@pytest.fixture
def path(tmp_path):
    return tmp_path / "root"


def former(path):
    return [(each.url, each.has_events) for each in Root(path).manifest().former_stores]


def missed(path, user, **options):
    beyond = a2dcdr.forget(path, user, **options)["out_of_reach"]
    return [place for place in beyond if "former store" in place]


def contents(node, path):
    """Each of the root's keys, with its value and when it expires."""
    names = node.client.keys(f"{Root(path).manifest().namespace}*")
    pipeline = node.client.pipeline()
    for name in names:
        pipeline.dump(name).pexpiretime(name)
    replies = iter(pipeline.execute())
    return dict(zip(names, zip(replies, replies, strict=True), strict=True))


def test_events_follow_through_each_kind_of_store_with_their_lifetime(
    path, valkey, cluster, monkeypatch
):
    for module in (recorded_file, valkey_recorded):
        monkeypatch.setattr(module, "PAGE", 2)
    users = [b"a{b}*", *(b"u%d" % number for number in range(6))]
    publish(path, None, 1)
    for time, url in enumerate([valkey.url, cluster.url, "files"]):
        with reader(path) as store:
            for user in users:
                record(store, user, time, seconds=6000 - 1000 * time)
            record(store, b"brief%d" % time, time, seconds=1000)
        a2dcdr.promote(path, 1, url) if time else a2dcdr.sync(path, url)
        with reader(path) as store:
            assert all(recorded(store, u) == [(t, 1) for t in range(time + 1)] for u in users)
            assert 500 < store.recorded.of([b"brief0"])[0].seconds <= 1000
    assert former(path) == [(valkey.url, False), (cluster.url, False)]


def test_sync_merges_what_a_server_that_stayed_behind_recorded(path, store, valkey):
    publish(path, f"{valkey.url}/1", 1)
    with reader(path) as old:
        record(old, b"ann", 1, label=0)
        record(old, b"ann", 2, label=0)
        a2dcdr.sync(path, store)
        with reader(path) as new:
            record(new, b"ann", 1, label=1, seconds=9000)
            record(old, b"ann", 2, label=1)
            record(old, b"ann", 3, label=0)
            a2dcdr.sync(path)
            assert recorded(new, b"ann") == [(1, 1), (2, 1), (3, 0)]
            assert new.recorded.of([b"ann"])[0].seconds > 8000
        assert rows(old, path) == [1] * 300


def test_an_event_that_is_recorded_during_a_merge_is_kept(path, valkey):
    def combine(here, coming):
        if here == b"a":
            store.record(b"ann", lambda old: old + b"b", 600)
        return here + coming

    publish(path, valkey.url, 1)
    with reader(path) as store:
        store.record(b"ann", lambda _: b"a", 600)
        store.recorded.merge([store.recorded.of([b"ann"])[0]._replace(events=b"c")], combine)
        assert store.history(b"ann")[1] == b"abc"


def test_a_store_that_is_down_can_be_left_and_is_caught_up_with_later(path, tmp_path, caplog):
    with Node(tmp_path) as node:
        publish(path, node.url, 1)
        with reader(path) as store:
            for user in (b"ann", b"bo"):
                record(store, user, 1)
        node.client.save()
        node.kill()
        a2dcdr.sync(path, "files")
        assert caplog.text.count(f"Recorded events stayed behind in {node.url}") == 1
        assert node.url in missed(path, "bo")[0] and former(path) == [(node.url, True)]
        node.start()
        connections = node.client.info()["total_connections_received"]
        publish(path, None, 2)
        assert node.client.info()["total_connections_received"] == connections
        a2dcdr.sync(path)
        with reader(path) as store:
            assert (recorded(store, b"ann"), recorded(store, b"bo")) == ([(1, 1)], [])
        assert not node.client.keys("*}?bo") and former(path) == [(node.url, False)]
        node.client.flushall()
        a2dcdr.sync(path)
        assert former(path) == []


def test_a_former_store_is_remembered_until_no_users_key_is_left(path, tmp_path, valkey):
    def empty():
        valkey.client.delete(*valkey.client.keys(f"{namespace}*"))

    publish(path, valkey.url, 1)
    namespace, copy = Root(path).manifest().namespace, shutil.copytree(path, tmp_path / "copy")
    empty()
    with reader(path) as store:
        record(store, b"ann", 1)
    a2dcdr.sync(copy, "files")
    assert former(copy) == [(valkey.url, False)]
    empty()
    a2dcdr.sync(copy)
    assert former(copy) == []


def test_forget_reaches_each_former_store(path, valkey, cluster):
    publish(path, valkey.url, 1, users=[b"ann", b"bo"])
    with reader(path) as first:
        record(first, b"bo", 1)
        publish(path, cluster.url, 2)
        with reader(path) as second:
            publish(path, "files", 3)
            assert missed(path, "bo") == []
            for store, value in [(first, b"1"), (second, b"2")]:
                assert (store.history(b"bo"), store.history(b"ann")[0]) == ((b"", b""), value)


def test_forget_reaches_a_store_that_a_move_did_not_finish_with(path, valkey, monkeypatch):
    def fail(_):
        raise StoreError("The disk is full.")

    publish(path, None, 1, users=[b"half-way"])
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Publisher, "commit", fail)
        a2dcdr.sync(path, valkey.url)
    publish(path, None, 2)
    assert valkey.client.keys("*half-way")
    assert missed(path, "half-way") == [] and not valkey.client.keys("*half-way")


def test_a_copy_that_leaves_never_changes_the_originals_keys(path, tmp_path, valkey):
    publish(path, valkey.url, 1)
    with reader(path) as original:
        record(original, b"ann", 1)
        copy, before = shutil.copytree(path, tmp_path / "copy"), contents(valkey, path)
        for url in ("files", valkey.url):
            a2dcdr.sync(copy, url)
        with reader(copy) as store:
            assert recorded(store, b"ann") == [(1, 1)]
            assert "another root may be serving" in missed(copy, "ann")[0]
            a2dcdr.sync(copy)
            assert contents(valkey, path) == before
            record(original, b"bo", 1)
            a2dcdr.sync(copy)
            assert recorded(store, b"bo") == []
        assert missed(copy, "ann", shared=True) == [] and original.history(b"ann") == (b"", b"")


def test_a_copy_cannot_publish_to_its_originals_keys_but_a_renamed_root_can(path, tmp_path, valkey):
    publish(path, valkey.url, 1)
    copy, before = shutil.copytree(path, tmp_path / "copy"), contents(valkey, path)
    for change in (
        lambda: publish(copy, None, 2),
        lambda: publish(copy, valkey.url.replace("127.0.0.1", "localhost"), 2),
        lambda: a2dcdr.forget(copy, "ann"),
    ):
        with pytest.raises(a2dcdr.UserError, match="If it is a copy"):
            change()
    assert contents(valkey, path) == before
    publish(renamed := path.rename(tmp_path / "renamed"), None, 2)
    assert Root(renamed).serving() == 2


def test_keys_that_another_root_has_published_to_are_left_alone(path, tmp_path, valkey):
    publish(path, valkey.url, 1)
    copy = shutil.copytree(path, tmp_path / "copy")
    a2dcdr.sync(path, "files")
    a2dcdr.sync(copy)
    publish(copy, None, 2)
    before = contents(valkey, copy)
    assert missed(path, "ann") and contents(valkey, copy) == before


@pytest.mark.parametrize("published", [False, True])
def test_a_root_from_before_owners_becomes_one_by_publishing(path, valkey, published):
    publish(path, valkey.url, 1)
    manifest = json.loads((path / "manifest.json").read_text())
    del manifest["owner"], manifest["former_stores"]
    (path / "manifest.json").write_text(json.dumps(manifest))
    publish(path, None, 2) if published else a2dcdr.sync(path)
    a2dcdr.sync(path, "files")
    assert bool(missed(path, "ann")) != published


def test_a_store_under_another_url_or_returned_to_is_not_a_former_one(path, valkey):
    publish(path, valkey.url, 1)
    a2dcdr.sync(path, f"{valkey.url}/0")
    assert former(path) == []
    for database in (1, 0):
        a2dcdr.sync(path, f"{valkey.url}/{database}")
    assert former(path) == [(f"{valkey.url}/1", False)] and missed(path, "ann") == []


def test_a_former_store_may_have_another_password_or_none(path, tmp_path, valkey, monkeypatch):
    publish(path, valkey.url, 1)
    with Node(tmp_path, "--requirepass", "s3cret") as node:
        monkeypatch.setenv("A2DCDR_STORE_PASSWORD", "s3cret")
        for url in (node.url, "files"):
            a2dcdr.sync(path, url)
        assert former(path) == [(valkey.url, False), (node.url, False)]
        monkeypatch.setenv("A2DCDR_STORE_PASSWORD", "other")
        [place] = missed(path, "ann")
        assert "A2DCDR_FORMER_STORE_PASSWORD" in place
        monkeypatch.setenv("A2DCDR_FORMER_STORE_PASSWORD", "s3cret")
        assert missed(path, "ann") == []
    assert "s3cret" not in (path / "manifest.json").read_text()
