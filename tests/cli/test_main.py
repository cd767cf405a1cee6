import json
import shutil
from pathlib import Path

import pytest

from tests.fixtures import command, read_rows


def test_inspect_counts_a_simulated_log(tmp_path):
    log = tmp_path / "log.csv"
    assert "simulated events" in command("simulate", log, "--users", 50, "--days", 2).stdout
    summary, rows = json.loads(command("inspect", log, "--json").stdout), read_rows(log)
    videos = [row for row in rows if row["domain"] == "video"]
    users = [{r["user_id"] for r in rows if r["domain"] == name} for name in ("video", "product")]
    assert summary["events"] == len(rows)
    assert summary["users"] == len(users[0] | users[1])
    assert summary["shared_users"] == len(users[0] & users[1])
    assert summary["first_event"].startswith("2025-01-01T")
    assert summary["domains"]["video"] == {
        "events": len(videos),
        "items": len({row["item_id"] for row in videos}),
        "clicks": sum(row["label"] for row in videos),
    }


def test_the_version_is_the_changelogs_newest():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    newest = changelog.split("\n## ")[1].split()[0]
    assert command("--version").stdout == f"a2dcdr {newest}\n"


def test_names_are_printed_whatever_the_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    log = tmp_path / "log.csv"
    log.write_text("user_id,item_id,domain,timestamp\nu,b,Bücher,1\n", encoding="utf-8")
    assert list(json.loads(command("inspect", log, "--json").stdout)["domains"]) == ["Bücher"]


def test_evaluate_and_status_print_tables(root, log):
    result = command("evaluate", log, "--root", root)
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == [
        "(all)",
        "product",
        "video",
    ]
    assert "weighted by impressions" in result.stdout
    assert "events from before training ended" in result.stderr
    assert command("status", "--root", root).stdout.splitlines()[1].split()[:2] == ["1", "yes"]
    assert json.loads(command("status", "--root", root, "--json").stdout)["serving"] == 1


def test_rollback_and_promote_show_in_status(continued, tmp_path):
    copy = shutil.copytree(continued, tmp_path / "root")
    assert command("rollback", "--root", copy).stdout == "Version 1 is serving.\n"
    assert "rolled_back" in command("status", "--root", copy).stdout
    assert command("promote", "--root", copy).stdout == "Version 2 is serving.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv --root r", "absent.csv does not exist."),
        ("run absent.csv --root r --eval-since May", "Expected a date"),
        ("fit absent.csv --root r --config absent.toml", "absent.toml: No such file"),
        ("fit absent.csv --root r --set width", "Expected NAME=VALUE"),
        ("serve --root r", "r holds no model."),
        ("rollback --root r", "r holds no model."),
        ("status --root r", "r is not a folder."),
        ("simulate log.csv --users 0", "Expected positive users"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(tmp_path, arguments, message):
    result = command(*arguments.split(), cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert message in line
