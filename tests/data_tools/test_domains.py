import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.logs import BadRows, LogFormat, read_catalogues
from a2dcdr.data_tools.schema import Domain, EventSchema, Feature
from a2dcdr.log_settings import LogSettings

HEADER = "user_id,item_id,domain,timestamp"
SCHEMA = EventSchema(
    domains=[Domain(name=name, has_skips=False) for name in ("Shop", "Video")],
    item_features=[Feature(name="topic")],
)
DIFFERING = {
    "item_features": "topic",
    "domains": {
        "video": {"columns": {"item_id": "clip", "weight": "w"}, "feature_columns": {"topic": ""}},
        "shop": {"label_threshold": 4, "feature_columns": {"topic": "aisle"}},
    },
}


def log(*domains):
    return HEADER + "".join(f"\nu,{i},{domain},1" for i, domain in enumerate(domains))


def test_letter_case_does_not_make_another_domain(write, read):
    logs = write("a.csv", log("VIDEO", "video", "video")), write("b.csv", log("shop", "Video"))
    assert read(*logs)["domain"] == ["video"] * 3 + ["shop", "video"]
    events = read(*logs, schema=SCHEMA, feature_columns={"topic": ""})
    assert events["domain"] == ["Video"] * 3 + ["Shop", "Video"]


def test_a_third_domain_is_the_rare_one_and_can_be_ignored_or_merged(write, read):
    name = write("a.csv", log("ads", "video", "shop", "video", "shop"))
    with pytest.raises(UserError, match=r'a\.csv, line 2, data row 1: .* a third, "ads"'):
        read(name)
    assert len(read(name, ignored_domains="ADS", bad_rows=(left := BadRows()))["domain"]) == 4
    assert (left.ignored, left.count) == (1, 0)
    assert read(name, domains={"shop": {"values": "ads"}})["domain"][0] == "shop"


def test_a_domain_that_the_model_does_not_know_is_refused(write, read):
    name, settings = write("a.csv", log("ads")), {"feature_columns": {"topic": ""}}
    for given in (name, f"ads={name}"):
        with pytest.raises(UserError, match='knows the domains Shop and Video, not "ads"'):
            read(given, schema=SCHEMA, **settings)


def test_domains_may_differ_in_their_own_files_or_in_one(write, read):
    write("v.csv", "user_id,clip,timestamp,click,w\nann,7,1,0,10")
    write("s.csv", "user_id,item_id,timestamp,rating,aisle\nann,8,2,5,toys")
    write(
        "both.csv",
        f"{HEADER},clip,click,w,rating,aisle\nann,,video,1,7,0,10,,x\nann,8,Shop,2,,,,5,toys",
    )
    events = read("video=v.csv", "shop=s.csv", **DIFFERING)
    assert events == read("both.csv", **DIFFERING)
    assert (events["item_id"], events["label"]) == (["7", "8"], [0, 1])
    assert (events["topic"], events["weight"]) == (["", "toys"], [10, 1])


def test_a_file_needs_a_domains_columns_only_if_it_has_rows_of_it(write, read):
    text = f"{HEADER},rating,aisle\nann,8,shop,2,5,toys"
    assert read(write("a.csv", text), **DIFFERING)["label"] == [1]
    with pytest.raises(UserError, match=r"no column clip.*domains\.video\.columns\.item_id"):
        read(write("a.csv", text + "\nann,7,video,1,,"), max_bad_share=0.9, **DIFFERING)


def test_a_catalogue_fills_what_the_log_leaves_blank(write, read):
    write("items.csv", "id,domain,topic\n0,video,news\n0,shop,toys\n1,video,art\n1,video,art\n")
    settings = {"item_features": "topic", "catalogue": "items.csv"}
    write("a.csv", f"{HEADER},topic\nu,0,shop,1,\nu,0,video,1,\nu,1,video,1,own\nu,1,shop,1,")
    assert read("a.csv", **settings)["topic"] == ["toys", "news", "own", ""]
    assert read(write("b.csv", log("shop", "video")), **settings)["topic"] == ["toys", "art"]
    tables = read_catalogues(LogFormat.of(LogSettings(**settings), SCHEMA))
    rows = sorted(tuple(row.values()) for table in tables for row in table.to_pylist())
    assert rows == [("Shop", "0", "toys"), ("Video", "0", "news"), ("Video", "1", "art")]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("item_id,topic\n0,a\n0,b", 'gives item "0" two values of topic'),
        ("item_id,genre\n0,a", "has none of the item features: topic"),
        ("item_id,topic\n,a", r"items\.csv, line 2, data row 1"),
    ],
)
def test_a_doubtful_catalogue_is_refused(write, read, items, message):
    with pytest.raises(UserError, match=message):
        read(write("a.csv", log("a")), item_features="topic", catalogue=write("items.csv", items))


def test_a_catalogue_of_other_ids_is_warned_of(write, read, caplog):
    write("items.csv", "item_id,topic\n000,a")
    read(write("a.csv", log("a")), item_features="topic", catalogue="items.csv")
    assert "lists none of the first items" in caplog.text
