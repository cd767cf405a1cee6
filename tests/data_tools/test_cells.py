import pytest

from a2dcdr import Settings, UserError
from a2dcdr.log_settings import LogSettings

NOON = 1_709_294_400_000  # 2024-03-01 12:00 UTC
HOUR = 3_600_000


@pytest.fixture
def column(write, read):
    """Reads cells as the event column or feature `name`, which the file may call otherwise."""

    def column(name, cells, called=None, **settings):
        fixed = {"user_id": "u", "item_id": "i", "domain": "a", "timestamp": "1"}
        fixed.pop(name, None)
        rows = [[*fixed, called or name], *([*fixed.values(), cell] for cell in cells)]
        return read(write("a.tsv", "\n".join(map("\t".join, rows))), **settings)[name]

    return column


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        *((str(NOON // 1000) + tail, {}) for tail in ("", ".0", "000", "000000", "000000000")),
        ("2024-03-01T12:00:00Z", {}),
        ("2024-03-01 12:00:00.000 UTC", {}),
        ("2024-03-01T07:00:00-0500", {"time_zone": "Asia/Tokyo"}),
        ("2024-03-01 13:00", {"time_zone": "Europe/Berlin"}),
        ("2024/3/1 12:00:00 PM", {}),
        ("2024.03.01 12:00", {}),
        ("202403011200", {}),
        ("1 Mar 2024 12:00", {}),
        ("March 1, 2024 12:00 PM", {}),
        ("01.03.24 12:00", {"time_format": "day-first"}),
        ("01/03/2024 21:00:00", {"time_format": "day-first", "time_zone": "Asia/Tokyo"}),
        ("3/1/2024 12:00 PM", {"time_format": "month-first"}),
        ("45352,5", {"time_format": "spreadsheet"}),
        (str(NOON), {"time_format": "milliseconds"}),
        ("12h '24 01.03", {"time_format": "%Hh '%y %d.%m"}),
        ("2024030114 +0200", {"time_format": "%Y%m%d%H %z", "time_zone": "Asia/Tokyo"}),
    ],
)
def test_a_time_may_be_written_in_many_ways(column, text, settings):
    assert column("timestamp", [text], **settings) == [NOON]


@pytest.mark.parametrize("text", ["01/03/2024", "01/03/24", "45352.5", "", "-5", "2024-02-30"])
def test_a_doubtful_time_names_the_setting(column, text):
    with pytest.raises(UserError, match=r"line 2, data row 1: .*time_format=day-first"):
        column("timestamp", [text])


def test_whole_spreadsheet_days_do_not_pass_for_seconds(column):
    with pytest.raises(UserError, match=r"45352 may be.*time_format=spreadsheet"):
        column("timestamp", ["45352", "45353"])
    assert column("timestamp", ["45352"], time_format="spreadsheet") == [NOON - 12 * HOUR]
    assert column("timestamp", ["45352"], time_format="seconds") == [45_352_000]
    assert column("timestamp", ["0", "45352"]) == [0, 45_352_000]


def test_a_rating_at_the_threshold_is_a_click(column):
    cells = ["5", "3,5", "3.49", ""]
    assert column("label", cells, "Rating", label_threshold=3.5) == [1, 1, 0, None]
    with pytest.raises(UserError, match='expected a rating, got "good"'):
        column("label", ["good"], label_threshold=4)


def test_listed_event_types_are_clicks(column):
    cells, positives = ["BUY", "view", "o'clock", "2", "2.0", ""], ["buy", "o'clock", 2]
    assert column("label", cells, "event", positive_labels=positives) == [1, 0, 1, 1, 1, None]


@pytest.mark.parametrize(
    ("text", "called", "settings"),
    [
        ("b|a", None, {}),
        ("b, a,,b;", None, {}),
        ('["b", " a", null, "b"]', None, {}),
        ("['b', 'a']", None, {}),
        ("b a", "tags:token_seq", {}),
        ("b > a", None, {"list_separator": ">"}),
    ],
)
def test_a_list_keeps_its_order_without_blanks_or_repeats(column, text, called, settings):
    settings |= {"item_features": "tags", "list_features": "tags"}
    cells = [text, "", "[]", "c"]
    assert column("tags", cells, called, **settings) == ["b\x1fa", "", "", "c"]


def test_an_overlong_list_is_refused(column):
    with pytest.raises(UserError, match="a list of up to 1024 bytes"):
        column("tags", ["a|" * 9999], item_features="tags", list_features="tags")


def test_weights_are_read_only_when_named(column):
    named = {"columns": {"weight": "w"}}
    assert column("weight", ["10", "2,5", ""], "w", **named) == [10, 2.5, 1]
    assert column("weight", ["3 kg"], item_features="weight") == ["3 kg"]
    for text in ("0", "-1", "inf", "1e99", "NA"):
        with pytest.raises(UserError, match="a weight above 0"):
            column("weight", [text], "w", **named)


def test_ids_that_look_rounded_can_be_allowed(column):
    assert column("item_id", ["1.23E+15"], scientific_ids=True) == ["1.23E+15"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"encoding": "ansi-ish"}, "Setting encoding"),
        ({"time_zone": "Berlin"}, "Setting time_zone"),
        ({"time_format": "dd/mm/yyyy"}, "day-first"),
        ({"label_threshold": 4, "positive_labels": "buy"}, "not both"),
        ({f"domains.{name}.values": name for name in "abc"}, "more than two domains"),
        ({"domains.a.values": "x", "domains.b.values": "X"}, '"x" two meanings'),
    ],
)
def test_a_log_setting_that_cannot_work_is_refused(flags, message):
    with pytest.raises(UserError, match=message):
        LogSettings.load(None, flags)


def test_stored_settings_load_as_they_were():
    old = '{"item_features": ["topic"], "columns": {"user_id": "who", "label": null}}'
    assert Settings.model_validate_json(old).layout("a").columns.user_id == "who"
    new = Settings(label_threshold=4, catalogue="a.csv", domains={"a": {"time_zone": "UTC"}})
    again = Settings.model_validate_json(new.model_dump_json())
    assert again == new
    assert (again.layout("A").label_threshold, again.layout("A").time_zone) == (4, "UTC")
