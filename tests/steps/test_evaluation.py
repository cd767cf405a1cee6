import json
import os
import re
import resource
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from a2dcdr import UserError, evaluate, fit
from a2dcdr.embedding_store.root import Root
from a2dcdr.steps import evaluated_log, prior_histories
from a2dcdr.times import to_iso
from tests.fixtures import command, read_rows, settings, write_rows

# The cap counts what each core's threads reserve, used or not.
CAP = (3 << 30) + os.cpu_count() * (256 << 20)


def test_by_default_it_repeats_the_gates_auc_and_predicts_every_event(fitted, log, tmp_path):
    root, outcome = fitted
    report = evaluate(log, root, predictions=tmp_path / "ctr.csv")
    assert report["auc"] == pytest.approx(outcome.metrics["auc"])
    assert report["events_in_training_period"] == 0
    rows = read_rows(tmp_path / "ctr.csv")
    assert list(rows[0]) == ["user_id", "item_id", "domain", "timestamp", "label", "ctr"]
    assert len(rows) == len(read_rows(log))
    rows = rows[report["training_events_left_out"] :]
    for name, figures in [(None, report), *report["domains"].items()]:
        pairs = [(row["label"], row["ctr"]) for row in rows if name in (None, row["domain"])]
        assert figures["events"] == len(pairs)
        assert figures["auc"] == pytest.approx(roc_auc_score(*zip(*pairs, strict=True)))


def test_no_threshold_is_met_on_training_events_unless_they_are_asked_for(root, log, tmp_path):
    early, bound = write_rows(tmp_path / "log.csv", read_rows(log)[:99]), {"events": 1}
    with pytest.raises(UserError, match="those that version 1 trained on"):
        evaluate(early, root, minimum=bound)
    result = evaluate(early, root, "2025-01-01", minimum=bound)
    assert (result["thresholds"]["met"], result["events_in_training_period"]) == (True, 99)


@pytest.mark.parametrize(("version", "day"), [(1, 1), (2, 1), (1, 2)])
def test_one_days_log_scores_as_it_does_after_all_the_days_before(
    continued, log, days, version, day, monkeypatch, tmp_path
):
    monkeypatch.setattr(prior_histories, "_BYTES_AT_ONCE", 200_000)
    late = read_rows(log)[99] | {"item_id": "late"}
    logs = [*[log, *days][: day + 1], write_rows(tmp_path / "late.csv", [late])]
    since = "2025-01-21" if day == 2 else Root(continued).manifest().entry(2).eval_since
    since = "2025-01-11" if (version, day) == (1, 1) else since
    alone, whole = (evaluate(each, continued, since, version=version) for each in (logs[-2:], logs))
    assert alone["log_loss"] == pytest.approx(whole["log_loss"], abs=1e-6)
    assert alone["slices"]["cold_start"].keys() == whole["slices"]["cold_start"].keys()


def test_logs_that_go_back_to_the_start_are_the_whole_history(root, log, tmp_path):
    videos = [row for row in read_rows(log) if row["domain"] == "video"]
    result = evaluate(write_rows(tmp_path / "log.csv", videos), root)
    assert result["slices"]["cold_start"].keys() <= {"no history", "own domain only"}


def test_ids_that_look_like_formulas_stay_text(root, log, tmp_path):
    ids = ["=1+1", "@cmd", "-12", 'a,"b"']
    rows = [row | {"user_id": name} for row, name in zip(read_rows(log), ids, strict=False)]
    evaluate(write_rows(tmp_path / "log.csv", rows), root, predictions=tmp_path / "ctr.csv")
    written = [row["user_id"] for row in read_rows(tmp_path / "ctr.csv")]
    assert written == ["'=1+1", "'@cmd", "-12", 'a,"b"']


@pytest.mark.parametrize(
    ("change", "since", "message"),
    [
        ({"domain": "music"}, None, 'not "music"'),
        ({"label": ""}, None, "have no label"),
        ({}, "2030-01-01", "no events since 2030-01-01"),
    ],
)
def test_a_log_that_cannot_be_scored_is_refused(root, log, tmp_path, change, since, message):
    path = write_rows(tmp_path / "log.csv", [row | change for row in read_rows(log)[:9]])
    with pytest.raises(UserError, match=message):
        evaluate(path, root, since)


def test_predictions_never_overwrite_the_log(root, log):
    with pytest.raises(UserError, match="overwrite"):
        evaluate(log, root, predictions=log)


def test_slices_equal_scikit_learn_however_the_log_is_split(root, log, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluated_log, "_EVENTS_PER_SHARD", 5000)
    monkeypatch.setattr(evaluated_log, "_EVENTS_PER_PIECE", 700)
    rows = [row | {"Shop": "xy"[row["timestamp"] % 2]} for row in read_rows(log)]
    path = write_rows(tmp_path / "log.csv", rows)
    result = evaluate(path, root, "2025-01-09", tmp_path / "ctr.csv", by=["Shop", "day"])
    scored = read_rows(tmp_path / "ctr.csv")
    assert [row["timestamp"] for row in scored] == [r["timestamp"] for r in rows[-len(scored) :]]
    first = {(row["user_id"], row["domain"]): row["timestamp"] for row in reversed(rows)}
    expected = {
        ("Shop", "y"): lambda row: row["timestamp"] % 2,
        ("day", "2025-01-10"): lambda row: to_iso(row["timestamp"]).startswith("2025-01-10"),
        ("cold_start", "own domain only"): lambda row: (
            first[row["user_id"], "video"]
            < row["timestamp"]
            <= first.get((row["user_id"], "product"), np.inf)
        ),
    }
    for (dimension, value), belongs in expected.items():
        part = [row for row in scored if row["domain"] == "video" and belongs(row)]
        label, ctr, user = (np.array([r[c] for r in part]) for c in ("label", "ctr", "user_id"))
        judged = [user == name for name in set(user) if 0 < label[user == name].mean() < 1]
        own_aucs = [roc_auc_score(label[mine], ctr[mine]) for mine in judged]
        assert result["slices"][dimension][value]["domains"]["video"] == pytest.approx(
            {
                "events": len(part),
                "auc": roc_auc_score(label, ctr),
                "gauc": np.average(own_aucs, weights=np.sum(judged, axis=1)),
                "log_loss": log_loss(label, ctr),
                "calibration": ctr.sum() / label.sum(),
            }
        )


def test_a_log_with_other_column_names_needs_only_those_set(root, log, tmp_path):
    rows = read_rows(log)[:99]
    expected = evaluate(write_rows(tmp_path / "usual.csv", rows), root)
    path = write_rows(tmp_path / "log.csv", [{"who": row.pop("user_id"), **row} for row in rows])
    changes = settings(columns__user_id="who", item_features="colour", model__history_limit=1)
    assert evaluate(path, root, settings=changes) == expected
    refusal = command("evaluate", path, "--root", root, "--set", "model.width=8")
    assert "takes the model's own model.width" in refusal.stderr


def test_the_readers_weights_reach_the_metrics(root, log, monkeypatch):
    def with_weights(*arguments):
        paths, tables = evaluated_log.open_logs(*arguments)
        weights = pa.array([3.0, 1.0])
        return paths, (t.append_column("weight", weights.take(t["label"])) for t in tables)

    plain = evaluate(log, root, "2025-01-10")
    monkeypatch.setattr("a2dcdr.steps.evaluation.open_logs", with_weights)
    weighted = evaluate(log, root, "2025-01-10")
    assert weighted["auc"] == pytest.approx(plain["auc"])
    assert weighted["calibration"] > 2 * plain["calibration"]


@pytest.fixture(scope="module")
def baseline(log, tmp_path_factory):
    """An own-domain model with a longer history and other features."""
    root = tmp_path_factory.mktemp("baseline")
    flags = {"model__history_limit": 12, "item_features": "topic", "training__max_epochs": 1}
    fit(log, root, settings(model__cross_domain=False, eval_since="2025-01-09", **flags))
    return root


def test_a_comparison_gives_each_models_own_figures_on_unseen_events(root, baseline, log):
    since = Root(root).status()["versions"][0]["eval_since"]
    result = evaluate(log, root, against_root=baseline)
    comparison, alone = result["comparison"], [evaluate(log, r, since) for r in (root, baseline)]
    assert comparison["own_domain_baseline"]
    assert comparison["events"] == alone[0]["events"]
    for name, figures in comparison["domains"].items():
        auc = figures["auc"]
        expected = [each["domains"][name]["auc"] for each in alone]
        assert [auc["model"], auc["other"]] == pytest.approx(expected, abs=1e-5)
        assert auc["interval"][0] < auc["difference"] < auc["interval"][1]


def test_compared_models_share_the_histories_that_have_all_features(root, baseline, log, tmp_path):
    last_day = write_rows(tmp_path / "log.csv", read_rows(log)[-2000:])
    for first, other in [(root, baseline), (baseline, root)]:
        auc = evaluate(last_day, first, against_root=other)["comparison"]["auc"]
        ours = auc["model" if first == root else "other"]
        assert ours == pytest.approx(evaluate(last_day, root)["auc"], abs=1e-5)


def test_models_are_not_compared_on_what_they_trained_on(root, baseline, log, tmp_path):
    with pytest.raises(UserError, match="cannot be compared fairly"):
        evaluate(write_rows(tmp_path / "log.csv", read_rows(log)[:99]), root, against_root=baseline)


def test_a_run_report_holds_the_verdict_and_no_user(continued):
    page = Root(continued).report(2).read_text(encoding="utf-8")
    auc = Root(continued).manifest().entry(2).metrics["auc"]
    for text in ["Passed the gate", "version 1", "TAFC", f"{auc:.4f}"]:
        assert text in page
    assert not re.search(r"\bu\d+\b", page)


def test_the_command_reports_an_experiment_and_exits_3_below_a_threshold(
    root, baseline, log, tmp_path
):
    rows = read_rows(log)
    for number, row in enumerate(rows):
        row["bucket"] = ["control", "b"][int(row["user_id"][1:]) % 2]
        row["label"] |= row["bucket"] == "b" and number % 4 == 0
    result = command(
        *("evaluate", write_rows(tmp_path / "log.csv", rows), "--root", root, "--version", 1),
        *("--against-root", baseline, "--arm", "bucket", "--by", "device,price"),
        *("--min", "video.auc=0.99", "--report", tmp_path / "report.html"),
    )
    assert result.returncode == 3
    assert result.stderr.endswith("in video misses the minimum of 0.99.\n")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Version 1 misses its thresholds" in page
    assert re.search(r"^\(all\) +control +300 ", result.stdout, re.MULTILINE)
    for text in ["Arm b, against control: better.", "In video, against version 1 of", "tablet"]:
        assert text in result.stdout
        assert text in page


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_one_user_with_a_million_events_is_scored_under_a_memory_cap(root, log, tmp_path):
    events = pyarrow.csv.read_csv(log)
    events = events.take(np.arange(10**6) % len(events))
    pq.write_table(events.set_column(0, "user_id", pa.repeat("u", 10**6)), tmp_path / "u.parquet")
    process = command(
        *("evaluate", tmp_path / "u.parquet", "--root", root, "--since", "2025-01-01", "--json"),
        background=True,
    )
    # Not in a preexec_fn: that forks this process, and gRPC's threads may abort the copy.
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (CAP, CAP))
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    figures = json.loads(printed)
    assert (figures["events"], figures["gauc"]) == (10**6, pytest.approx(figures["auc"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "colour"}, "no column colour"),
        ({"by": "User_ID"}, "cannot be divided by User_ID"),
        ({"against_version": 1}, "compare version 1 with itself"),
        ({"against_root": "absent"}, "absent holds no model"),
        ({"control": "a"}, "needs --arm"),
        ({"report": "."}, "is a folder"),
        ({"report": "a", "predictions": "a"}, "report would overwrite the predictions"),
    ],
)
def test_a_mistaken_option_is_refused(root, log, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(log, root, **options)
