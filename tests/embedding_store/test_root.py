from pathlib import Path

import pytest

from a2dcdr import UserError
from a2dcdr.embedding_store.root import Root, VersionFiles


@pytest.fixture
def model(tmp_path):
    files = VersionFiles.unpublished(tmp_path / "new")
    for folder in (files.dense, files.folder):
        folder.mkdir(parents=True)
        (folder / "file").write_text(folder.name)
    return files


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interrupted_publish_leaves_the_old_version_serving(
    tmp_path, model, monkeypatch, renames
):
    root, rename, allowed = Root(tmp_path), Path.replace, iter(range(renames))
    assert root.publish(model, {}) == 1

    def failing(source, target):
        if next(allowed, None) is None:
            raise OSError("No space left on device")
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", failing)
        root.publish(model, {})
    assert root.serving() == 1

    number = root.publish(model, {})
    assert [entry["version"] for entry in root.status()["versions"]] == [1, number]
    assert (root.version(root.serving()).dense / "file").read_text() == "dense"


def test_a_second_writer_is_refused(tmp_path):
    with (
        Root(tmp_path).lock(),
        pytest.raises(UserError, match="Another run"),
        Root(tmp_path).lock(),
    ):
        pass


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer a2dcdr"):
        Root(tmp_path).status()
