import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from a2dcdr import UserError
from a2dcdr.log_settings import LogSettings
from tests.fixtures import read_table

HEADER = "user_id,item_id,domain,timestamp,label"
CLEAN = f"{HEADER}\nann,7,video,1651708800000,1\nbob,007,shop,1651708801000,0\n"


def read(tmp_path, text, name="log.csv", **log_format):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, **log_format).drop(["user_hash"]).to_pydict()


def test_a_clean_file_gives_its_events(tmp_path):
    assert read(tmp_path, CLEAN) == {
        "user_id": ["ann", "bob"],
        "item_id": ["7", "007"],
        "domain": ["video", "shop"],
        "timestamp": [1651708800000, 1651708801000],
        "label": [1, 0],
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\nbob", "\n\n,,,,\nbob"),
        CLEAN.replace("bob", '"bob"'),
        "Clicks in May\n" + CLEAN,
        "Clicks in May,,,,\n,,,,\n" + CLEAN,
        CLEAN.replace(HEADER, "User ID,ItemId,Domain,TIMESTAMP,is_click"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        CLEAN.replace("000,", ","),
        CLEAN.replace("000,", "000000,"),
        CLEAN.replace("1651708800000", "2022-05-05").replace("1651708801000", "20220505000001"),
        CLEAN.replace("1651708801000", "2022-05-05T02:00:01+02:00"),
        CLEAN.replace("\n", ",watch_time\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\nann", "\r\nann").replace("\nbob", "\rbob"),
        CLEAN.replace("\nbob", "\n   \n\t\nbob"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "::"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace(",007,", ',  "007" ,'),
        CLEAN.replace("\nbob", f"\n\ufeff{HEADER}\nbob"),
        CLEAN.replace("\n", ',"a,\r\n""note"""\n'),
        CLEAN.replace("\n", ',12" vinyl\n'),
        CLEAN.replace(HEADER, "user_id:token,item_id:token,domain,timestamp:float,label:float"),
        CLEAN.replace(HEADER, "user,item,domain,time,clicked"),
        CLEAN.rstrip(),
        " \n" * 60 + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"Clicks, by user\nin May"\n\n' + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


def test_gzip_parquet_and_odd_file_names_read_alike(tmp_path):
    expected = read(tmp_path, CLEAN)
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "log.csv.gz") == expected
    assert read(tmp_path, CLEAN, "ann's [1]*.csv") == expected
    pq.write_table(pa.table(expected), tmp_path / "log.parquet")
    assert read_table(tmp_path / "log.parquet").drop(["user_hash"]).to_pydict() == expected


def test_a_file_of_very_wide_rows_is_read(tmp_path):
    text = HEADER + ",x" * 3000 + ("\nann,7,video,1,1" + ",x" * 3000) * 800
    assert len(read(tmp_path, text)["user_id"]) == 800


def test_ids_stay_text(tmp_path):
    ids = ["7", "007", "9007199254740993", "NA", "na", "#1", "视频", "1e5", "o'); --"]
    text = HEADER + "".join(f"\n{name},{name},video,1,1" for name in ids)
    assert read(tmp_path, text)["item_id"] == ids


def test_columns_can_be_named_and_the_label_left_out(tmp_path):
    text = 'who,item_id,domain,timestamp,"a""b",price\nann,7,video,1,x,NA\nann,7,video,2,,1.5\n'
    events = read(
        tmp_path,
        text,
        settings=LogSettings(columns={"user_id": "who"}),
        features=['a"b', "price"],
        numeric=["price"],
    )
    assert events["user_id"] == ["ann", "ann"]
    assert (events["label"], events['a"b'], events["price"]) == ([None] * 2, ["x", ""], ["", "1.5"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",0\n", ",maybe\n"), 'data row 2: expected a label of 0 or 1, got "maybe"'),
        (CLEAN.replace("1651708801000", "01/02/2024"), 'data row 2: expected Unix time.*"01/02'),
        (CLEAN.replace("1651708801000", "1.65171E+12"), "data row 2: expected Unix time"),
        (CLEAN.replace("1651708801000", "45658.0005"), "data row 2: expected Unix time"),
        (CLEAN.encode("utf-16"), "(?i)utf-8"),
        (CLEAN.replace("bob", ""), "data row 2: expected 1 to 1024 bytes in user_id"),
        (CLEAN.replace("bob", "b" * 2000), "data row 2: expected 1 to 1024 bytes in user_id"),
        (CLEAN.replace("item_id", "sku"), "no column item_id.*columns.item_id"),
        (CLEAN + "cy,8,video\n", "line 4"),
        (CLEAN + "cy,8,video,1,1,surplus\n", "line 4"),
        (CLEAN.replace("bob", "bøb").encode("latin-1"), "line 3: .*not UTF-8.*--set encoding="),
        (CLEAN.replace("007", "1.23E+15"), r'line 3.*"1.23E\+15".*scientific_ids'),
        (CLEAN + "\n\ncy,8,music,1,1\n", "line 6, data row 3: .*a third.*ignored_domains"),
        (CLEAN.replace("ann", '"ann'), "line 2, data row 1: a quote is opened and not closed"),
        (CLEAN.replace(",0\n", ',"0\ncy,8,shop,1,1\n'), "line 3, data row 2: a quote is opened"),
        (CLEAN.split("\n", 1)[1], "no column user_id.*--set header="),
        (CLEAN.replace("domain", "feed"), "no column domain.*DOMAIN=FILE"),
        (CLEAN.replace("\n", ",label\n"), "both label and label"),
        pytest.param(CLEAN + "x" * 2_000_001, "line 4: a line may have up to 2 MB", id="long"),
    ],
)
def test_a_bad_file_stops_with_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_gzip_file_cut_short_is_an_error(tmp_path):
    whole = gzip.compress(
        (CLEAN + "".join(f"u{i},{i},video,{i},1\n" for i in range(9999))).encode()
    )
    with pytest.raises(UserError, match=r"log\.csv\.gz"):
        read(tmp_path, whole[: len(whole) // 2], "log.csv.gz")


def test_a_decimal_comma_is_read_unless_it_could_separate_thousands(tmp_path):
    text = "user_id;item_id;domain;timestamp;price\nann;7;video;1;17,64\nann;7;video;2;0,125\n"
    price = {"features": ["price"], "numeric": ["price"]}
    assert read(tmp_path, text, **price)["price"] == ["17.64", "0.125"]
    with pytest.raises(UserError, match='data row 1: expected a number in price, got "1,764"'):
        read(tmp_path, text.replace("17,64", "1,764"), **price)


def test_a_column_named_like_one_of_the_readers_own_changes_nothing(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(f"{HEADER},value_0,text_1\nann,7,video,1,1,a,\nann,7,video,2,1,b,\n")
    assert len(read_table(path)["user_hash"].unique()) == 1


def test_the_label_cannot_be_a_feature_under_another_name(tmp_path):
    with pytest.raises(UserError, match="is_click is the label"):
        read(tmp_path, CLEAN.replace("label", "is_click"), features=["is_click"])


def test_a_column_that_may_be_the_label_is_asked_about(tmp_path):
    text = CLEAN.replace("label", "was_clicked")
    with pytest.raises(UserError, match=r"columns\.label=was_clicked"):
        read(tmp_path, text)
    assert read(tmp_path, text, settings=LogSettings(columns={"label": "was_clicked"}))[
        "label"
    ] == [1, 0]
    assert read(tmp_path, text, settings=LogSettings(columns={"label": ""}))["label"] == [
        None,
        None,
    ]
