import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from a2dcdr.copies import fetched
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.object_store import delivering


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_delivered_folder_is_fetched_once_for_all_who_ask(tmp_path):
    uri = f"file://{tmp_path}/store/model"
    with delivering(uri) as folder:
        (folder / "variables").mkdir()
        (folder / "variables/data").write_text("weights")
    with ThreadPoolExecutor(4) as threads:
        copies = threads.map(lambda _: (fetched(uri) / "variables/data").stat().st_ino, range(4))
    assert len(set(copies)) == 1
    assert fetched(f"{uri}/variables/data").read_text() == "weights"
    assert (tmp_path / "cache/a2dcdr").stat().st_mode & 0o777 == 0o700


def test_nothing_is_delivered_after_an_error(tmp_path):
    uri = f"file://{tmp_path}/store"
    with pytest.raises(KeyError), delivering(uri) as folder:
        (folder / "half").touch()
        raise KeyError
    with pytest.raises(UserError, match="store does not exist"):
        fetched(uri)


def test_local_paths_are_used_in_place(tmp_path):
    with delivering(tmp_path / "a/b") as folder:
        assert folder.is_dir() and folder == tmp_path / "a/b" == fetched(str(folder))


def test_discarding_artifacts_reaches_their_copies(tmp_path):
    root = Root(f"file://{tmp_path}/root/")
    with delivering(f"{root.artifacts}/ExampleGen/plan/1") as folder:
        (folder / "events").write_text("ann")
    copy = fetched(f"{root.artifacts}/ExampleGen/plan/1")
    root.discard_artifacts()
    assert not copy.exists() and not list((tmp_path / "root/pipeline").iterdir())


@pytest.mark.parametrize("uri", ["s3://key:secret@bucket/a", "s3://bucket/a?Signature=secret"])
def test_credentials_in_a_uri_are_refused_and_not_repeated(uri):
    with pytest.raises(UserError, match="without credentials") as caught:
        fetched(uri)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("ftp://host/root", "Expected a local path, gs://, s3:// or file://, got ftp://"),
        ("s3://", "Expected a URI such as"),
        (Path("s3://bucket/root"), "give it as a string"),
    ],
)
def test_a_location_that_cannot_be_used_is_refused(location, message):
    with pytest.raises(UserError, match=message):
        Root(location)


def test_a_changed_file_is_fetched_again_and_unused_copies_go(tmp_path):
    (tmp_path / "log").write_text("one")
    old = fetched(f"file://{tmp_path}/log")
    os.utime(old.parents[1], (0, 0))
    (tmp_path / "log").write_text("three")
    assert fetched(f"file://{tmp_path}/log").read_text() == "three" and not old.exists()
