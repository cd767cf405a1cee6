"""Logs and catalogues at URIs."""

import pytest

from a2dcdr import UserError
from a2dcdr.copies import discard_copies
from a2dcdr.data_tools.logs import LogFormat, read_logs, sources
from a2dcdr.embedding_store.ledger import LogFile
from a2dcdr.log_settings import LogSettings
from a2dcdr.object_store import upload
from tests.object_stores import machine

HEADER = "user_id,item_id,timestamp,label\n"
FILES = {
    "logs/day=1/a.csv": f"{HEADER}u,i,1735689600,1\n",
    "logs/day=1/_SUCCESS": "",
    "logs/day=2/empty.csv": "",
    "logs/day=2/hour=3/b.csv": f"{HEADER}u,j,1735689601,0\n",
    "logs/.hidden/c.csv": HEADER,
    "items.csv": "item_id,topic\ni,cats\nj,dogs\n",
    "bad.csv": f"{HEADER}u,i,1735689600,maybe\n",
    "bad.jsonl": "[\n",
    "bad.parquet": "not Parquet at all",
}


@pytest.fixture(params=["file", pytest.param("s3", marks=pytest.mark.scale)])
def uri(request, tmp_path):
    """Holds what `tmp_path / "local"` does."""
    uri = request.getfixturevalue("s3") if request.param == "s3" else f"file://{tmp_path}/store"
    for name, text in FILES.items():
        (path := tmp_path / "local" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        upload(path, f"{uri}/{name}")
    return uri


def test_folders_and_globs_find_what_they_would_on_a_disk(uri, tmp_path):
    for pattern in ["logs/", "logs/*", "logs/day=?/*.csv", "**/b.csv", "logs/**", "b*.[cj]s*"]:
        local = [str(log) for log in sources(f"video={tmp_path}/local/{pattern}")]
        expected = [name.replace(f"{tmp_path}/local", uri) for name in local]
        assert [str(log) for log in sources(f"video={uri}/{pattern}")] == expected
    for pattern, message in [("no*", "does not exist"), ("logs/day=2/empty.csv", "is empty")]:
        with pytest.raises(UserError, match=message):
            sources(f"{uri}/{pattern}")


@pytest.mark.scale
def test_a_glob_may_begin_at_the_bucket(s3, log):
    upload(log, uri := f"{s3}-log.csv")
    assert [source.path for source in sources(f"{s3}-*.csv")] == [uri]


def test_events_are_read_with_their_catalogue(uri):
    settings = LogSettings(item_features="topic", catalogue=f"{uri}/items.csv")
    settings = LogSettings.model_validate_json(settings.model_dump_json())
    tables = read_logs(sources(f"video={uri}/logs"), LogFormat.of(settings))
    assert [events["topic"].to_pylist() for events in tables] == [["cats"], ["dogs"]]


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl", "bad.parquet"])
def test_a_fault_is_reported_under_the_uri(uri, name):
    with pytest.raises(UserError) as caught:
        list(read_logs(sources(f"video={uri}/{name}"), LogFormat()))
    assert str(caught.value).startswith(f"{uri}/{name}") and "/copy/" not in str(caught.value)


def test_a_file_in_the_ledger_is_not_downloaded_again(uri, tmp_path):
    with machine(tmp_path / "cache"):
        first = LogFile.of(f"{uri}/items.csv", None, [])
        assert first.sha256 == LogFile.of(tmp_path / "local/items.csv", None, []).sha256
        discard_copies("logs")
        known = LogFile.model_validate_json(first.model_dump_json())
        assert LogFile.of(f"{uri}/items.csv", None, [known]) == first
    assert not list((tmp_path / "cache").rglob("items.csv"))
