"""The contract of a store, and of publishing to it, on files, on one server and on a cluster."""

import itertools
import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import a2dcdr
from a2dcdr import UserError
from a2dcdr.embedding_store.root import Root
from tests.embedding_store.toys import KEYS, publish, publish_until_killed, reader, rows

ODD_USER = "a{b}'; DROP TABLE histories; -- 视\r\n*".encode()
SECOND = [2] * 10 + [-1] * 5 + [1] * 285


@pytest.fixture
def path(tmp_path, store):
    """Two versions. The second changed ten rows and one user, and evicted five rows."""
    publish(tmp_path / "a?b", store, 1, users=[b"ann", ODD_USER])
    publish(tmp_path / "a?b", None, 2, KEYS[:10], KEYS[10:15])
    return tmp_path / "a?b"


@pytest.mark.parametrize("cache", [0, 3000, 1 << 20])
def test_each_kept_version_has_its_own_rows(path, cache):
    with reader(path, cache=cache) as store:
        for _ in range(2):
            assert (rows(store, path, 2), rows(store, path, 1)) == (SECOND, [1] * 300)


def test_histories_follow_rollbacks_and_promotions(path):
    with reader(path) as store:

        def seen():
            return [store.history(user)[0] for user in (b"ann", ODD_USER, b"new", b"\xff")]

        assert seen() == [b"2", b"1", b"", b""]
        assert (a2dcdr.rollback(path), seen()) == (1, [b"1", b"1", b"", b""])
        assert publish(path, None, 3, KEYS[:1], users=[b"new"], switch=False) == 3
        assert (Root(path).serving(), seen()) == (1, [b"1", b"1", b"", b""])
        assert (a2dcdr.promote(path), seen()) == (3, [b"1", b"1", b"3", b""])
        assert rows(store, path) == [3] + [1] * 299


def test_older_versions_are_collected_and_their_rows_live_on(path):
    for value in range(3, 12):
        publish(path, None, value, KEYS[20 + value : 21 + value], users=[b"bo"])
    root = Root(path)
    assert (
        root.manifest().available == root.numbered("dense") == root.numbered("versions") == [10, 11]
    )
    with reader(path) as store:
        assert rows(store, path) == SECOND[:23] + list(range(3, 12)) + SECOND[32:]
        assert [store.history(user)[0] for user in (b"ann", ODD_USER, b"bo")] == [b"2", b"1", b"11"]
    assert a2dcdr.rollback(path) == 10
    with pytest.raises(UserError, match="No version before 10"):
        a2dcdr.rollback(path)
    with pytest.raises(UserError, match="no version 3, or no longer; it has 10, 11"):
        a2dcdr.promote(path, 3)


def test_an_idle_users_history_expires_and_a_rollback_restores_it(path):
    publish(path, None, 3, now=101)
    with reader(path) as store:
        assert [store.history(user)[0] for user in (b"ann", ODD_USER)] == [b"3", b""]
        a2dcdr.rollback(path)
        assert store.history(ODD_USER)[0] == b"1"


def test_records_from_many_writers_are_all_kept_and_outlast_a_publish(path):
    def record(_):
        with reader(path) as store:
            for _ in range(10):
                store.record(ODD_USER, lambda old: old + b"x", 600)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(record, range(4)))
    publish(path, None, 3)
    with reader(path) as store:
        assert store.history(ODD_USER) == (b"1", b"x" * 40)


def test_forgetting_leaves_no_trace_in_the_store_or_any_file(path):
    with reader(path) as store:
        store.record(ODD_USER, lambda _: b"recorded", 600)
        assert a2dcdr.forget(path, [ODD_USER.decode(), "nobody"])["histories"] == 1
        a2dcdr.rollback(path)
        assert (store.history(ODD_USER), store.history(b"ann")[0]) == ((b"", b""), b"1")
        assert not [f for f in path.rglob("*") if f.is_file() and ODD_USER in f.read_bytes()]


def test_two_roots_share_a_store(path, store, tmp_path):
    publish(tmp_path / "other", store, 7)
    for place, expected, history in [(path, SECOND, b"2"), (tmp_path / "other", [7] * 300, b"7")]:
        with reader(place) as opened:
            assert (rows(opened, place), opened.history(b"ann")[0]) == (expected, history)


def test_readers_see_no_error_and_no_mix_across_twenty_publishes_and_rollbacks(path):
    publish(path, None, 3)
    root, done = Root(path), []

    def read():
        reads, number = 0, None
        with reader(path, cache=5000) as store:
            while not done:
                try:
                    if number != (newest := root.serving()):
                        files = root.version(newest)
                        loaded = files.table("rows"), int((files.dense / "model").read_text())
                        (table, dense), number = loaded, newest
                        store.warm(table)
                except (UserError, OSError):  # It was collected while being loaded.
                    continue
                assert (store.rows(table, KEYS, table.find(KEYS)[0]) == dense).all()
                assert store.history(b"ann")[0]
                reads += 1
        return reads

    with ThreadPoolExecutor(2) as threads:
        readers = [threads.submit(read) for _ in range(2)]
        try:
            for value in range(4, 24):
                publish(path, None, value)
                if value % 3 == 0:
                    a2dcdr.rollback(path)
        finally:
            done.append(True)
        assert all(each.result() > 20 for each in readers)


@pytest.mark.parametrize("store", ["files", "valkey"], indirect=True)
def test_a_publisher_killed_at_any_step_leaves_a_whole_version_and_a_rerun_finishes(path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["numpy", "pyarrow.compute", "valkey", "a2dcdr.steps.operations"]
    )
    root, survived = Root(path), 0
    publish(path, None, 0)
    for step in itertools.count(1):
        before, value = root.serving(), 2 * step
        arguments = (step, path, None, value - 1, KEYS[:10])
        publisher = context.Process(target=publish_until_killed, args=arguments)
        publisher.start()
        publisher.join()
        with reader(path) as store:
            survived += root.serving() == before
            served = value - 2 if root.serving() == before else value - 1
            assert rows(store, path) == [served] * 10 + [0] * 290
            assert (root.version(root.serving()).dense / "model").read_text() == str(served)
            publish(path, None, value, KEYS[:10])
            assert (rows(store, path)[0], store.history(b"ann")[0]) == (value, b"%d" % value)
        assert root.numbered("versions") == root.numbered("dense") == root.manifest().available
        if publisher.exitcode != -9:
            break
    assert publisher.exitcode == 0
    assert 10 < survived < step - 3


def test_a_full_disk_leaves_the_old_version_serving(path, monkeypatch):
    copy = shutil.copytree

    def fill_up(source, target):
        copy(source, target)
        if source.name == "dense":
            Path("/dev/full").write_text("x")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(
            shutil, "copytree", lambda s, t, *rest: copy(s, t, *rest) if rest else fill_up(s, t)
        )
        publish(path, None, 3)
    with reader(path) as store:
        assert rows(store, path) == SECOND
        assert (publish(path, None, 4), rows(store, path)) == (4, [4] * 300)


def test_a_damaged_version_can_be_left_but_not_returned_to(path):
    (path / "tables" / "2" / "rows" / "values.bin").write_bytes(b"")
    assert a2dcdr.rollback(path) == 1
    with pytest.raises(UserError, match="damaged"):
        a2dcdr.promote(path, 2)
    for value in (3, 4):
        publish(path, None, value, KEYS[:1])
    with reader(path) as store:
        assert rows(store, path) == [4] + [1] * 299


def test_a_second_publisher_is_refused(tmp_path):
    with Root(tmp_path).lock(), pytest.raises(UserError, match="Another run"):
        publish(tmp_path, None, 1)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer a2dcdr"):
        Root(tmp_path).status()
