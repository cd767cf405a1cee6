import csv
from pathlib import Path

import pytest

from a2dcdr import UserError
from a2dcdr.data_tools import bad_rows, text_files
from a2dcdr.data_tools.logs import BadRows

GOOD = "u,7,a,1,1,2.5\n"
LOG = (
    "user_id,item_id,domain,timestamp,label,price\n"
    + f'{GOOD}\n=1+1,7,a,1,;@SUM(1),2\nu,7\n"u,7,a,1,1,2\nu,7,a,1,1,free\n'
    + GOOD * 15
)


def saved(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_allowed_rows_are_counted_and_saved_once_however_often_they_are_read(write, read, caplog):
    left = BadRows(Path("out/bad.csv"))
    settings = {"item_features": "price", "max_bad_share": 0.2, "bad_rows": left}
    assert len(read(write("a.csv", LOG), **settings)["price"]) == 17
    assert left.count == 3
    assert len(read("a.csv", numeric_features="price", **settings)["price"]) == 16
    rows = saved(left.path)
    assert [(row["line"], row["text"]) for row in rows] == [
        ("4", "'=1+1,7,a,1,;'@SUM(1),2"),
        ("5", "u,7"),
        ("6", '"u,7,a,1,1,2'),
        ("7", "u,7,a,1,1,free"),
    ]
    assert rows[3]["problem"].startswith('expected a number in price, got "free"')
    left.report()
    assert "Bad rows left out: 4, saved in out/bad.csv. The first: a.csv, line 4" in caplog.text


def test_more_than_the_allowed_share_stops_the_reading(write, read):
    with pytest.raises(UserError, match=r"3 of 20 rows are bad, more than max_bad_share=0\.1 "):
        read(write("a.csv", LOG), max_bad_share=0.1)


def test_a_large_file_of_bad_rows_is_not_read_to_its_end(write, read, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 1000)
    monkeypatch.setattr(bad_rows, "_HOPELESS", 50)
    with pytest.raises(UserError, match=r": \d+ of \d{2,3} rows are bad"):
        read(write("a.csv", LOG.replace('"', "") + "u,7,a,soon,1,2\n" * 5000), max_bad_share=0.1)


def test_a_clean_log_saves_nothing(write, read):
    left = BadRows(Path("bad.csv"))
    read(write("a.csv", LOG.split("\n\n")[0]), max_bad_share=0.1, bad_rows=left)
    assert (left.count, left.path.exists()) == (0, False)
