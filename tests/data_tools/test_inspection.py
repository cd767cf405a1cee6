import json
import subprocess
import sys

import pytest

from a2dcdr.data_tools.inspection import inspect_logs
from a2dcdr.data_tools.logs import BadRows, sources
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings

HEADER = "user_id,item_id,domain,timestamp,label"
LOG = (
    f"{HEADER},topic\n"
    + "ann,v1,video,60,1,news\n" * 2
    + "ann,v1,video,60,0,\nbob,v2,video,120,0,\nann,p1,shop,0,,\n"
)


def inspected(*logs, **settings):
    return inspect_logs(sources(logs), LogSettings(**settings), BadRows())


def test_each_domain_is_described(write):
    report = inspected(write("a.csv", LOG), item_features="topic")
    assert report["details"]["video"] == {
        "click_rate": 0.5,
        "first_event": "1970-01-01T00:01:00+00:00",
        "last_event": "1970-01-01T00:02:00+00:00",
        "users": 2,
        "history_lengths": {"median": 1, "p90": 1, "max": 3},
        "duplicates": 1,
    }
    assert report["details"]["shop"]["click_rate"] is None
    assert report["features"] == {
        "topic": {"kind": "categorical", "filled": {"shop": 0, "video": 0.5}}
    }
    assert 'topic has no values in "shop".' in report["warnings"]
    assert not report["problems"]


def test_swapped_user_and_item_columns_show_as_no_shared_users(write):
    write("v.csv", "user_id,item_id,timestamp\nann,v1,1\nbob,v2,2")
    write("s.csv", "user_id,item_id,timestamp\np1,ann,1\np2,bob,2")
    report = inspected("video=v.csv", "shop=s.csv")
    assert report["shared_users"] == 0
    assert "not swapped" in report["warnings"][0]


def test_a_log_without_labels_is_warned_of_unless_that_is_meant(write):
    log = write("a.csv", "user_id,item_id,domain,timestamp,Aktion\nu,v,a,1,view\nu,p,b,2,buy")
    assert "each counts as a click" in inspected(log)["warnings"][0]
    assert not inspected(log, columns={"label": ""})["warnings"]


def test_a_row_that_says_click_is_not_taken_for_the_header(write):
    with pytest.raises(UserError, match="no column user_id; it has Kunde, Aktion"):
        inspected(write("a.csv", "Kunde;Aktion\nann;view\nbob;click"))


def test_what_would_stop_a_run_is_a_problem(write):
    rows = "".join(f"\nu{i},v,video,{i},{i % 2},{i % 2 * 30}" for i in range(200))
    report = inspected(write("a.csv", f"{HEADER},watched{rows}"), context_features="watched")
    one_domain, leak = report["problems"]
    assert "found 1" in one_domain
    assert "watched all but gives away the label" in leak


def test_a_kind_for_a_column_that_is_no_feature_is_a_problem(write):
    report = inspected(write("a.csv", LOG), list_features="topic")
    assert report["problems"] == ["topic is given a kind, but is not an item or context feature."]


def test_a_word_among_a_features_numbers_is_a_problem(write):
    rows = "".join(f"\nu,v,{'ab'[i % 2]},{i},1,{i}.5" for i in range(20)) + "\nu,v,a,1,1,free"
    report = inspected(write("a.csv", f"{HEADER},price{rows}"), item_features="price")
    assert 'line 22, data row 21: expected a number in price, got "free"' in report["problems"][0]


def test_a_log_of_many_batches_is_counted_exactly(write):
    rows = "".join(f"\nu{i % 50_000},{i % 40_001},{'ab'[i % 3 == 0]},{i},1" for i in range(300_000))
    report = inspected(write("a.csv", HEADER + rows))
    assert (report["events"], report["shared_users"], report["duplicates"]) == (300_000, 50_000, 0)
    assert report["domains"]["a"]["items"] == 40_001


def test_the_command_saves_bad_rows_and_loads_no_tensorflow(write, tmp_path):
    options = [write("a.csv", LOG + "cy\n"), "--set=max_bad_share=0.2", "--bad-rows=bad.csv"]
    line = [sys.executable, "-X", "importtime", "-m", "a2dcdr", "inspect", *options]
    done = subprocess.run([*line, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["bad_rows"] == 1
    assert "expected 6 cells, got 1" in (tmp_path / "bad.csv").read_text()
    assert "tensorflow" not in done.stderr
    assert subprocess.check_output(line, text=True).endswith("Fit to train on.\n")
