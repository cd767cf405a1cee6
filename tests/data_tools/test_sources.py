from pathlib import Path

import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.logs import Source, sources


def names(*logs):
    return [str(source) for source in sources(logs)]


def test_folders_and_globs_give_their_logs_in_order(write, caplog):
    logs = ["logs/a.csv", "logs/day=2/b.jsonl.gz", "logs/part-0", "logs/x.tfrecord-00000-of-00002"]
    for name in [*logs, "logs/_SUCCESS", "logs/.a.csv.crc", "logs/README.md"]:
        write(name, "text")
    write("logs/part-1", "")
    assert names("logs") == logs
    assert "README.md is not named like a log" in caplog.text
    assert names("logs/*.csv", "logs/**/*.gz") == logs[:2]


def test_a_domain_may_be_named_and_the_result_given_again(write):
    for name in ("a.csv", "day=1/b.csv", "c[1].csv"):
        write(name, "text")
    found = sources(["video=a.csv", "shop=day=1", Path("day=1/b.csv"), "c[1].csv"])
    assert [(each.domain, str(each.path)) for each in found] == [
        ("video", "a.csv"),
        ("shop", "day=1/b.csv"),
        (None, "day=1/b.csv"),
        (None, "c[1].csv"),
    ]
    assert sources(found) == sources([str(each) for each in found]) == found
    assert sources("day=*/b.csv") == [Source(path="day=1/b.csv")]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        (["video=b.csv"], "b.csv does not exist"),
        (["video="], "video= does not exist"),
        (["*.parquet"], "does not exist"),
        (["empty/a.csv"], "is empty"),
        (["empty"], "holds no log files"),
        (["a.csv", "*.csv"], "hold the same events"),
    ],
)
def test_what_gives_no_file_or_one_twice_is_refused(write, logs, message):
    write("a.csv", "text")
    write("empty/a.csv", "")
    with pytest.raises(UserError, match=message):
        sources(logs)
