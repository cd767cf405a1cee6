import json
import shutil

import pytest

from tests.fixtures import FLAGS, command, read_rows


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


def test_serve_answers_rank_on_loopback_and_stops_when_told(root):
    with command("serve", "--root", root, "--port", 0, background=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            assert address.startswith("127.0.0.1:")
            rank = ["rank", "--user", "u1", "--domain", "video", "v1", "v2", "--server", address]
            result = command(*rank, "--context", "device=phone", "--json")
        finally:
            server.terminate()
        assert (server.wait(), server.stderr.read()) == (0, "")
    best, worst = json.loads(result.stdout)
    assert best["ctr"] > worst["ctr"]
    assert result.stderr == ""
    assert "Is a2dcdr serve running there?" in command(*rank).stderr


def test_evaluate_and_status_print_tables(root, log):
    result = command("evaluate", log, "--root", root)
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == [
        "(all)",
        "product",
        "video",
    ]
    assert "weighted by impressions" in result.stdout
    assert "Use --since" in result.stderr
    assert command("status", "--root", root).stdout.splitlines()[1].split()[:2] == ["1", "yes"]
    assert json.loads(command("status", "--root", root, "--json").stdout)["serving"] == 1


def test_a_refusal_has_its_own_exit_status(root, log, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    flags = [f"--set={name}={value}" for name, value in (FLAGS | {"gate.min_auc": 0.99}).items()]
    result = command("fit", log, "--root", copy, *flags)
    assert result.returncode == 3
    assert "Not published" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv --root r", "absent.csv does not exist."),
        ("run absent.csv --root r --eval-since May", "Expected a date"),
        ("fit absent.csv --root r --config absent.toml", "absent.toml: No such file"),
        ("fit absent.csv --root r --set width", "Expected NAME=VALUE"),
        ("serve --root r", "r holds no model."),
        ("status --root r", "r is not a folder."),
        ("simulate log.csv --users 0", "Expected positive users"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(tmp_path, arguments, message):
    result = command(*arguments.split(), cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert message in line
