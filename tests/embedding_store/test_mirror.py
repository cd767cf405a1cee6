"""Roots at URIs. Each machine is a cache folder of its own."""

import itertools
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import a2dcdr
from a2dcdr.copies import fetched
from a2dcdr.embedding_store import bucket
from a2dcdr.embedding_store import root as root_module
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.valkey_store import ValkeyStore
from a2dcdr.errors import Overtaken, StoreError, UserError
from a2dcdr.object_store import names
from a2dcdr.times import present
from tests.embedding_store.toys import KEYS, publish, reader, record, recorded, rows
from tests.object_stores import machine


class Killed(BaseException):
    pass


@pytest.fixture(params=["file", pytest.param("s3", marks=pytest.mark.scale)])
def uri(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else f"file://{tmp_path}/root"


@pytest.fixture
def on(tmp_path):
    return lambda name: machine(tmp_path / "machines" / str(name))


def publish_interrupted(step, interruption, *arguments):
    """Interrupts before the `step`-th change that others can see. Says whether there was one."""
    changes = []

    def watched(function, kind):
        def change(*args):
            # Objects that no index names are all alike, so a series of them is one step.
            now = kind if kind == "remove" or "/objects/" in str(args[-1]) else object()
            if now not in changes[-1:]:
                changes.append(now)
                if len(changes) == step:
                    patch.undo()
                    interruption()
            return function(*args)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [(bucket, "upload"), (bucket, "remove"), (ValkeyStore, "hold")]:
            patch.setattr(owner, name, watched(getattr(owner, name), name))
        publish(*arguments)
    return len(changes) >= step


def served(uri):
    """The serving version's value, which its dense model, its rows and their files agree on."""
    files = Root(uri).version(Root(uri).serving())
    value = int((files.dense / "model").read_text())
    with reader(uri) as store:
        assert rows(store, uri)[0] == files.table("rows").get("values", KEYS[:1])[0, 0] == value
    return value


def objects(uri):
    index = json.loads(fetched(f"{uri}/index/{names(f'{uri}/index')[-1]}").read_bytes())
    return {name: file["object"] for name, file in index["files"].items()}


def test_a_reader_follows_publishes_and_rollbacks_on_other_machines(uri, on, monkeypatch):
    monkeypatch.setattr(root_module, "POLL_SECONDS", 0)
    with on("first"):
        publish(uri, None, 1)
    with on("server"), reader(uri) as store:
        root = Root(uri)
        store.record(b"ann", lambda _: b"recorded", 600)
        assert store.history(b"ann") == (b"1", b"recorded")
        with on("second"):
            publish(uri, None, 2, KEYS[:10])
        root.poll()
        assert store.history(b"ann") == (b"2", b"recorded")
        assert rows(store, uri) == [2] * 10 + [1] * 290
        with on("first"):
            assert a2dcdr.rollback(uri) == 1
        assert (served(uri), store.history(b"ann")[0]) == (1, b"1")


def test_only_what_has_changed_or_is_needed_is_transferred(uri, on):
    with on("writer"):
        publish(uri, None, 1)
        with (root := Root(uri)).lock():
            root.version(1).training_state.write_text("state")
        before = objects(uri)
        a2dcdr.sync(uri)
        assert objects(uri) == before
        publish(uri, None, 2, KEYS[:10])
        replaced = {name for name in before if objects(uri)[name] != before[name]}
        assert replaced == {"manifest.json", "logged.sqlite"}
        assert names(f"{uri}/objects") == sorted(objects(uri).values())
    with on("reader"):
        root = Root(uri)
        assert root.status()["serving"] == 2
        assert [path.name for path in root.path.glob("[!.]*")] == ["manifest.json"]
        assert root.version(1).table("rows").size == 300
        here = {path.name for path in root.path.rglob("*")}
        assert not here & {"training.npz", "logged.sqlite", "2", "counts"}
        assert root.version(1).training_state.read_text() == "state"


def test_a_writer_killed_at_any_step_leaves_a_whole_version_and_a_rerun_finishes(uri, on, valkey):
    def die():
        raise Killed

    with on(0):
        publish(uri, valkey.url, 0)
    switched = []
    for step in itertools.count(1):
        with on(0), suppress(Killed):
            publish_interrupted(step, die, uri, None, 2 * step - 1, KEYS[:10])
            break
        with on(step % 2):  # The same machine, with what was left on it, or another.
            switched.append(served(uri) - (2 * step - 2))
            publish(uri, None, 2 * step, KEYS[:10])
            assert (served(uri), Root(uri).histories.read(b"ann")) == (2 * step, b"%d" % (2 * step))
            assert names(f"{uri}/objects") == sorted(objects(uri).values())
    assert switched == sorted(switched) and set(switched) == {0, 1} and step > 10


def test_of_two_writers_the_later_one_wins_and_the_other_is_told(uri, on, valkey):
    def rival():
        with on("rival"):
            seen.append(served(uri))
            publish(uri, None, -step, KEYS[:10]) if step % 2 else a2dcdr.sync(uri)

    with on("first"):
        publish(uri, valkey.url, 0)
        outcomes, seen = [], []
        for step in itertools.count(2):  # The first is the claim, and a tie is settled by lot.
            try:
                if not publish_interrupted(step, rival, uri, None, step, KEYS[:10]):
                    break
                outcomes.append("finished")
                assert seen[-1] == step
            except Overtaken as error:
                outcomes.append("told")
                assert f"Another command began to write to {uri}" in str(error)
            assert served(uri) == (-step if step % 2 else seen[-1])
    assert outcomes.count("told") > 8 and outcomes[-1] == "finished"


def test_rows_that_a_loser_sent_to_valkey_are_withdrawn(uri, on, valkey, monkeypatch):
    publish(uri, valkey.url, 1)
    write, before = ValkeyStore._write, set(valkey.client.keys())

    def late(*arguments):
        with on("rival"):
            a2dcdr.promote(uri, 1)
        write(*arguments)

    monkeypatch.setattr(ValkeyStore, "_write", late)
    with pytest.raises(Overtaken):
        publish(uri, None, 2, KEYS[:10])
    assert [valkey.client.ttl(key) > 0 for key in set(valkey.client.keys()) - before] == [True] * 10
    monkeypatch.undo()
    publish(uri, None, 3)
    assert served(uri) == 3


def test_a_reader_whose_objects_are_collected_under_it_takes_the_newer_ones(uri, on, monkeypatch):
    publish(uri, None, 1)
    get = bucket.Bucket.get

    def late(*arguments):
        monkeypatch.undo()
        with on("writer"):
            publish(uri, None, 2)
        get(*arguments)

    with on("reader"):
        monkeypatch.setattr(bucket.Bucket, "get", late)
        assert served(uri) == 2


def test_forgetting_reaches_the_store_and_the_mirrors(uri, on, tmp_path):
    (tmp_path / "log.csv").write_text("u-secret")
    with on("writer"):
        publish(uri, None, 1, users=[b"ann", b"u-secret"])
        fetched(f"file://{tmp_path}/log.csv", "logs")
    with on("server"), reader(uri) as store:
        assert store.history(b"u-secret")[0] == b"1"
        with on("writer"):
            assert a2dcdr.forget(uri, "u-secret")["histories"] == 1
        Root(uri).status()
        assert (store.history(b"u-secret")[0], store.history(b"ann")[0]) == (b"", b"1")
        fetched(uri)
        files = list(filter(Path.is_file, (tmp_path / "machines").rglob("*")))
        assert not [file for file in files if b"u-secret" in file.read_bytes()]


def test_recorded_events_outlast_the_cache_and_leave_it_if_they_are_there(uri, on, tmp_path):
    publish(uri, None, 1)
    with on("server"), pytest.MonkeyPatch.context() as patch:
        with pytest.MonkeyPatch.context() as homeless:
            homeless.setenv("XDG_STATE_HOME", "/dev/null/state")
            with reader(uri) as store:
                record(store, b"ann", 5)
        assert (cached := Root(uri).path / "recorded.sqlite").exists()  # Also 0.2.0's place.
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        Root(uri).status()
        assert not cached.exists()
        shutil.rmtree(tmp_path / "machines/server")
        with reader(uri) as store:
            assert recorded(store, b"ann") == [(5, 1)]
    assert (tmp_path / "state/a2dcdr").stat().st_mode & 0o777 == 0o700


def test_forgetting_reaches_other_machines_recorded_events_but_not_later_ones(uri, on, tmp_path):
    publish(uri, None, 1)
    with on("server"), reader(uri) as store:
        for user in (b"ann", b"u-secret", b"back"):
            record(store, user, 5)
        with on("writer"):
            a2dcdr.forget(uri, ["u-secret", "back"])
        Root(uri).status()
        record(store, b"back", later := present() + 1)
        with on("writer"):
            a2dcdr.forget(uri, "other")
        Root(uri).status()
        found = [recorded(store, user) for user in (b"ann", b"u-secret", b"back")]
        assert found == [[(5, 1)], [], [(later, 1)]]
        files = filter(Path.is_file, (tmp_path / "machines").rglob("*"))
        assert not [file for file in files if b"u-secret" in file.read_bytes()]


def test_damage_newer_formats_and_folder_roots_are_named(tmp_path, on):
    uri = f"file://{tmp_path}/root"
    publish(uri, None, 1)
    shutil.copytree(Root(uri).path, tmp_path / "folder")
    with pytest.raises(UserError, match="made in a folder"):
        publish(f"file://{tmp_path}/folder", None, 2)
    with pytest.raises(StoreError, match="only under its lock"):
        Root(uri).commit(Root(uri).manifest())
    (tmp_path / "root/objects" / objects(uri)["dense/1/model"]).write_text("7")
    with on("reader"), pytest.raises(StoreError, match=f"dense/1/model in {uri} is damaged"):
        Root(uri).version(1)
    index = max((tmp_path / "root/index").iterdir())
    for text in ['{"format": 2}', '{"files": {"../a": {"object": "a", "sha256": ""}}}']:
        index.write_text(text)
        with on("new"), pytest.raises(StoreError, match="damaged, or was written by a newer"):
            Root(uri).manifest()
