"""Running again on the same root."""

import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import a2dcdr
from a2dcdr import UserError
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.features import item_keys
from a2dcdr.settings import Options
from a2dcdr.steps import planning
from a2dcdr.times import DAY
from tests import fixtures
from tests.fixtures import SETTINGS, command, learned, read_rows, write_rows

# A small run spends seconds on tracing the auxiliary losses, which have no bearing on the events
# that it takes. `continued` and the rollback's retry do train with them.
FLAGS = fixtures.FLAGS | {f"losses.{name}": 0 for name, _ in SETTINGS.losses}
settings = partial(fixtures.settings, **FLAGS)
QUICK = settings()
LENIENT = {"gate__min_auc": 0, "gate__tolerance": 1, "gate__min_events": 50}


@pytest.fixture
def copy(continued, tmp_path):
    return shutil.copytree(continued, tmp_path / "root")


def serving(root):
    return Root(root).manifest().entry(Root(root).serving())


def unlearned(root):
    return [(span.state, span.events) for span in Root(root).manifest().unlearned]


def keys_of(*items):
    return item_keys("video", list(items)).numpy()


def test_each_event_is_learned_once_and_the_held_out_ones_a_run_later(continued, root, log):
    events = len(read_rows(log))
    assert learned(root) == events - serving(root).metrics["events"]
    assert learned(continued) == 2 * events - serving(continued).metrics["events"]
    steps = [np.load(Root(continued).version(n).training_state) for n in (1, 2)]
    [name] = (name for name in steps[0] if "iter" in name)
    assert steps[1]["earlier_steps:0"] == steps[0][name] < steps[1][name]


def test_the_gate_saw_the_histories_that_the_whole_log_gives(continued, log, days):
    whole = a2dcdr.evaluate([log, days[0]], continued, serving(continued).eval_since)
    assert whole["log_loss"] == pytest.approx(serving(continued).metrics["log_loss"], abs=1e-6)


def test_events_taken_in_already_and_a_day_without_any_change_nothing(copy, log, days, tmp_path):
    before, empty = Root(copy).status(), tmp_path / "empty.csv"
    empty.write_text(log.read_text().partition("\n")[0])
    resaved = write_rows(tmp_path / "all.csv", (read_rows(log) + read_rows(days[0]))[::-3])
    for logs in ([days[0]], [resaved], [empty, shutil.copy(empty, tmp_path / "twin.csv"), log]):
        outcome = a2dcdr.fit(logs, copy, SETTINGS)
        assert (outcome.version, outcome.gate["outcome"]) == (None, "nothing_new")
    assert Root(copy).status() == before


def test_a_late_file_for_an_old_day_is_learned(copy, log, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "EVENTS_PER_SHARD", 1500)
    rows = read_rows(log)
    late = [row | {"timestamp": row["timestamp"] + 1, "price": ""} for row in rows[:2000]]
    outcome = a2dcdr.fit(
        write_rows(tmp_path / "late.csv", late + rows[:50]), copy, settings(**LENIENT)
    )
    assert serving(copy).new_events == 2000
    assert learned(copy) == 2 * len(rows) + 2000 - outcome.metrics["events"]
    first, last = (json.loads(Root(copy).version(n).description.read_text()) for n in (2, 3))
    assert first["events"] == last["events"]


def test_a_bad_day_is_refused_set_aside_and_can_be_retried(copy, days, tmp_path):
    rows, history = read_rows(days[1]), Root(copy).histories.read(b"u1")
    labels = np.random.default_rng(0).permutation([row["label"] for row in rows])
    bad = write_rows(
        tmp_path / "bad.csv", [r | {"label": y} for r, y in zip(rows, labels, strict=True)]
    )
    result = command("fit", bad, "--root", copy, *(f"--set={k}={v}" for k, v in FLAGS.items()))
    assert (result.returncode, result.stderr.splitlines()[-1][:13]) == (3, "Not published")
    assert (serving(copy).version, unlearned(copy)) == (2, [("refused", len(rows))])
    assert Root(copy).histories.read(b"u1") == history

    assert a2dcdr.fit([days[0], bad, days[2]], copy, QUICK).version == 3
    assert (serving(copy).new_events, unlearned(copy)) == (len(rows), [("refused", len(rows))])
    assert Ledger.of(Root(copy).version(3)).logs[-1].path == days[2]
    assert a2dcdr.fit([days[0], bad, days[2]], copy, QUICK).gate["outcome"] == "set_aside"
    assert a2dcdr.fit([], copy, QUICK, retry=True).gate["outcome"] == "refused"
    corrected = a2dcdr.fit(days[1], copy, QUICK)
    assert (corrected.version, unlearned(copy)) == (4, [])
    assert learned(copy) == 4 * len(rows) - corrected.metrics["events"]


def test_a_rollback_restores_the_ledger_and_optimizer_and_sets_the_day_aside(
    copy, continued, log, days
):
    assert a2dcdr.rollback(copy) == 1
    assert unlearned(copy) == [("rolled_back", len(read_rows(log)))]
    assert a2dcdr.fit([log, days[0]], copy, SETTINGS).gate["outcome"] == "set_aside"
    assert a2dcdr.fit([], copy, SETTINGS, retry=True, switch=False).version == 3
    assert (serving(copy).version, [state for state, _ in unlearned(copy)]) == (1, ["waiting"])
    assert a2dcdr.fit(days[0], copy, SETTINGS, switch=False).gate["outcome"] == "nothing_new"
    assert (a2dcdr.promote(copy), unlearned(copy)) == (3, [])
    again, first = Root(copy).version(3).table("rows"), Root(continued).version(2).table("rows")
    for ours, theirs in zip(
        again.scan("values", "squares"), first.scan("values", "squares"), strict=True
    ):
        np.testing.assert_equal(ours, theirs)


def test_too_few_events_wait_for_the_next_run(copy, days, tmp_path):
    rows = read_rows(days[1])
    few = write_rows(tmp_path / "few.csv", rows[:300])
    assert a2dcdr.fit(few, copy, QUICK).gate["outcome"] == "too_few_events"
    assert unlearned(copy) == [("waiting", 300)]
    rest = write_rows(tmp_path / "rest.csv", rows[200:])
    a2dcdr.fit(rest, copy, settings(gate__min_auc=0.99))
    assert unlearned(copy) == [("waiting", 300), ("refused", len(rows))]
    a2dcdr.fit(rest, copy, settings(eval_since="2025-01-05"))
    assert (serving(copy).new_events, unlearned(copy)) == (len(rows), [])


def test_ids_keep_their_rows_until_they_expire_and_are_admitted_across_days(copy, days, tmp_path):
    rows = [row for row in read_rows(days[1])[:3000] if row["item_id"] not in ("v1", "v2")]
    video = next(row for row in rows if row["domain"] == "video")

    def run(shift, items, **flags):
        day = rows + [video | {"item_id": item, "user_id": f"x{i}"} for i, item in enumerate(items)]
        moved = [row | {"timestamp": row["timestamp"] + shift * DAY} for row in day]
        a2dcdr.fit(write_rows(tmp_path / f"{shift}.csv", moved), copy, settings(**LENIENT, **flags))
        return Root(copy).version(serving(copy).version).table("rows")

    old, kept = Root(copy).version(2).table("rows"), keys_of("v1", "v2")
    table = run(0, ["once", *["popular"] * 500], training__row_learning_rate=1e-9)
    assert table.find(keys_of("once", "popular"))[1].tolist() == [False, True]
    np.testing.assert_array_equal(table.get("values", kept), old.get("values", kept))
    assert old.find(kept)[1].all()
    assert (table.get("squares", kept) >= old.get("squares", kept)).all()

    table = run(20, ["once"], retention__row_days=15)
    assert table.find(keys_of("once", "popular", "v1"))[1].tolist() == [True, False, False]
    with a2dcdr.Ranker(copy) as ranker:
        assert len(set(ranker.score("u1", "video", ["v1", "never seen"], history=[]))) == 1

    table = run(24, ["v1", "v1", "v2"], retention__max_rows=5000)
    assert table.find(kept)[1].tolist() == [True, False]
    assert table.get("squares", kept)[0] < old.get("squares", kept)[0]


def test_forget_erases_a_user_whom_old_logs_cannot_bring_back(copy, days, tmp_path):
    user = read_rows(days[0])[-1]["user_id"]
    result = command("forget", user, "--root", copy)
    assert result.stdout.startswith("Erased 1 logged histories")
    assert "Out of reach" in result.stdout
    assert a2dcdr.forget(copy, user)["events"] == 0
    a2dcdr.rollback(copy)
    theirs = [row for row in read_rows(days[0]) if row["user_id"] == user]
    outcome = a2dcdr.fit(write_rows(tmp_path / "log.csv", theirs), copy, QUICK, retry=True)
    assert (outcome.gate["outcome"], Root(copy).histories.read(user.encode())) == (
        "nothing_new",
        b"",
    )


def test_a_second_file_of_one_date_waits(log, tmp_path):
    rows = [row | {"timestamp": row["timestamp"] // DAY * DAY} for row in read_rows(log)[:6000]]
    a2dcdr.fit(write_rows(tmp_path / "1.csv", rows), tmp_path, settings(training__max_epochs=1))
    more = write_rows(tmp_path / "2.csv", [rows[-1] | {"user_id": "new"}])
    assert a2dcdr.fit(more, tmp_path, QUICK).gate["outcome"] == "too_few_events"
    assert unlearned(tmp_path) == [("waiting", 1)]
    a2dcdr.fit(write_rows(more, [rows[-1] | {"user_id": "newer"}]), tmp_path, QUICK)
    assert (unlearned(tmp_path), Root(tmp_path).numbered("spans")) == ([("waiting", 2)], [1, 3])


def test_afresh_starts_a_new_model_and_is_not_judged_on_what_the_old_one_trained_on(
    copy, log, days
):
    changed = settings(model__heads=2, training__max_epochs=1)
    with pytest.raises(UserError, match=r"model\.heads 1, but this run has 2.*--afresh"):
        a2dcdr.fit(days[1], copy, changed)
    assert a2dcdr.fit(log, copy, changed, afresh=True).gate["outcome"] == "too_few_events"


def test_labels_of_another_kind_are_named(copy, days, tmp_path):
    clicks = write_rows(tmp_path / "log.csv", [row | {"label": 1} for row in read_rows(days[1])])
    with pytest.raises(UserError, match="from clicks and skips, but this run has only clicks"):
        a2dcdr.fit(clicks, copy, QUICK)


KILLER = """
import os, sys
from a2dcdr.cli.main import main
from a2dcdr.steps import in_process as steps
for name in ("begin", "train", "judgement", "publish"):
    if not (pid := os.fork()):
        step = getattr(steps, name)
        setattr(steps, name, lambda *arguments: (step(*arguments), os.kill(os.getpid(), 9)))
        main()
    print(os.waitpid(pid, 0)[1], steps.Root(sys.argv[4]).serving(), flush=True)
"""


def test_a_run_killed_after_any_step_is_finished_by_a_rerun(copy, days, tmp_path):
    day = write_rows(tmp_path / "day.csv", read_rows(days[1])[:6000])
    flags = [f"--set={name}={value}" for name, value in FLAGS.items()]
    line = [sys.executable, "-c", KILLER, "fit", day, "--root", copy, *flags]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["9 2", "9 2", "9 2", "9 3"], result.stderr
    assert a2dcdr.fit(day, copy, QUICK).gate["outcome"] == "nothing_new"
    assert serving(copy).new_events == 6000


def test_a_run_without_settings_keeps_the_models_and_takes_overlapping_files_once(
    copy, days, tmp_path
):
    rows = read_rows(days[1])[:1000]
    rows.append(rows[-1])  # Within one file, a repeated row is an event of its own.
    files = [write_rows(tmp_path / f"{n}.csv", rows[n * 200 : n * 200 + 401]) for n in range(4)]
    plan = planning.make_plan(files, Root(copy), a2dcdr.Settings(seed=7), Options(), tmp_path)
    assert plan.description.settings == fixtures.settings(seed=7)
    assert plan.new_events == len(rows)
