import csv
import io
import json
import struct
import tempfile
from pathlib import Path

import google_crc32c
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from a2dcdr import UserError
from a2dcdr.data_tools import text_files
from a2dcdr.data_tools.logs import BadRows, LogFormat, read_events

HEADER = "user_id,item_id,domain,timestamp,label"
CSV = f"{HEADER},price,tags\n视频,7,video,1651708800000,1,24.9,a|b\nbob,8,shop,1651708801000,0,,\n"
ROWS = [
    {"user_id": "视频", "item_id": 7, "domain": "video", "timestamp": 1651708800000, "label": 1}
    | {"price": 24.9, "tags": ["a", "b"]},
    {"user_id": "bob", "item_id": 8, "domain": "shop", "timestamp": 1651708801000, "label": 0},
]
FEATURES = {"item_features": "price,tags", "list_features": "tags"}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def field(number, payload):
    assert len(payload) < 1 << 14
    return bytes([number << 3 | 2, len(payload) & 127 | 128, len(payload) >> 7]) + payload


def feature(value):
    """A tf.train.Feature on the wire."""
    if isinstance(value, int):
        digits = [value >> shift & 127 | 128 for shift in range(0, 56, 7)]
        return field(3, field(1, bytes([*digits, 0])))
    if isinstance(value, float):
        return field(2, field(1, struct.pack("<f", value)))
    texts = [value] if isinstance(value, str) else value
    return field(1, b"".join(field(1, text.encode()) for text in texts))


def tfrecord(rows):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    out = b""
    for row in rows:
        entries = (field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in row.items())
        record = field(1, b"".join(entries))
        out += checked(struct.pack("<Q", len(record))) + checked(record)
    return out


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines(ROWS)),
        ("a.json.gz", lines(ROWS)),
        ("a.ndjson", "\ufeff\n" + lines(ROWS).replace("\n", " \r\n  \r\n")),
        ("a.jsonl", lines(ROWS).replace("user_id", "UserID").replace(": 0}", ": false}")),
        ("a.parquet", parquet(ROWS)),
        ("a.tfrecord", tfrecord(ROWS)),
        ("a.tfrecords-00000-of-00001.gz", tfrecord(ROWS)),
    ],
    ids=lambda value: value[:12],
)
def test_every_format_gives_the_same_events(write, read, name, content):
    events = read(write(name, content), **FEATURES)
    assert events == read(write("a.csv", CSV), **FEATURES)
    assert events["tags"] == ["a\x1fb", ""]


def test_a_json_number_and_its_text_are_one_id(write, read):
    ids = [7, "7", "007", 9007199254740993, "NA"]
    events = read(write("a.jsonl", lines(ROWS[0] | {"user_id": each} for each in ids)))
    assert events["user_id"] == ["7", "7", "007", "9007199254740993", "NA"]
    assert len(set(events["user_hash"])) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", CSV.replace("24.9,a|b", ",")),
        ("b.jsonl", lines(ROWS[1:] * 2)),
        ("b.parquet", parquet([row | {"price": None, "tags": None} for row in ROWS])),
    ],
    ids=["csv", "json", "parquet"],
)
def test_a_feature_that_is_blank_for_a_whole_day_is_missing(write, read, name, content):
    events = read(write("a.csv", CSV), write(name, content), numeric_features="price", **FEATURES)
    assert (events["price"], events["tags"][2:]) == (["24.9", "", "", ""], ["", ""])


def test_a_key_that_no_object_has_is_warned_of(write, read, caplog):
    read(write("a.jsonl", lines(ROWS)), item_features="prize")
    assert "a.jsonl has no values of prize" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("text", [HEADER, f"Title\n{HEADER}\r\n\r\n", "\n"])
def test_a_day_with_only_a_header_has_no_events(write, read, name, text):
    assert read(write(name, text)) == {}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n" + lines(ROWS)[:-9], "line 3, data row 2: expected one whole JSON object"),
        ("a.jsonl", lines([*ROWS, None]), "line 3, data row 3: expected one whole JSON object"),
        ("a.jsonl", lines([*ROWS, {"total": 2}]), "line 3, data row 3: .* in user_id"),
        ("a.json", json.dumps(ROWS, indent=1), "expected JSON Lines"),
        ("a.json", json.dumps(ROWS), "expected JSON Lines"),
        ("a.parquet", parquet(ROWS)[:-9], "a.parquet cannot be read"),
        ("a.parquet", parquet([ROWS[0], ROWS[1] | {"label": 5}]), 'data row 2: .*got "5"'),
        ("a.tfrecord", tfrecord(ROWS)[:-9], "record 2: the file is damaged"),
        ("a.tfrecord", tfrecord(ROWS).replace(b"bob", b"rob"), "record 2: the file is damaged"),
        ("a.tfrecord", CSV, "record 1: .*not a TFRecord"),
        ("a.xlsx", "PK", "Save its table as CSV"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_file_stops_with_its_place(write, read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(write(name, content))


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_read_once_it_is_named(write, read, encoding):
    log = write("b.csv", CSV.encode(encoding))
    assert read(log, encoding=encoding) == read(write("a.csv", CSV))


def test_a_file_without_a_header_is_read_once_its_columns_are_named(write, read):
    log = write("a.dat", "1::1193::5::978300760\n2::661::3::978302109\n")
    events = read(f"films={log}", header="user_id,item_id,rating,timestamp", label_threshold=4)
    assert (events["item_id"], events["label"]) == (["1193", "661"], [1, 0])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_rows_and_their_places_do_not_depend_on_the_blocks(write, read, monkeypatch, name):
    rows = [ROWS[1] | {"user_id": f"u\n{i}", "label": "?" if i == 17 else 1} for i in range(20)]
    text = HEADER + "".join(f'\n"{r["user_id"]}",8,shop,1651708801000,{r["label"]}' for r in rows)
    log = write(name, text if name == "a.csv" else lines(rows))
    whole = read(log, max_bad_share=0.1)
    monkeypatch.setattr(text_files, "BLOCK", 150)
    assert read(log, max_bad_share=0.1) == whole
    assert len(whole["user_id"]) == 19
    with pytest.raises(UserError, match=f"line {36 if name == 'a.csv' else 18}, data row 18"):
        read(log)


ids = st.text("ab,;|\t\n\"' \\=é视", min_size=1, max_size=6).map(lambda text: f"<{text}>")


@settings(max_examples=30)
@example(['<"\n>', "<,\n,>"], ",", csv.QUOTE_MINIMAL, "\r\n", True)
@given(
    st.lists(ids, min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_whatever_a_csv_writer_wrote_is_read_back(users, delimiter, quoting, line_end, untidy):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
            writer.writerows([HEADER.split(","), *([user, 7, "a", 1, 1] for user in users)])
            file.write("  \n" * untidy)
        (events,) = read_events(path, LogFormat(), BadRows())
    assert events["user_id"].to_pylist() == users
