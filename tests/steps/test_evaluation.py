import pytest
from sklearn.metrics import roc_auc_score

from a2dcdr import UserError, evaluate
from a2dcdr.embedding_store.root import Root
from tests.fixtures import read_rows, write_rows


def test_evaluate_repeats_the_gates_auc_and_scikit_learns(fitted, log, tmp_path):
    root, outcome = fitted
    since = Root(root).status()["versions"][0]["eval_since"]
    report = evaluate(log, root, since, tmp_path / "ctr.csv")
    assert report["auc"] == pytest.approx(outcome.metrics["auc"])
    assert report["events_in_training_period"] == 0
    rows = read_rows(tmp_path / "ctr.csv")
    assert list(rows[0]) == ["user_id", "item_id", "domain", "timestamp", "label", "ctr"]
    for name, figures in [(None, report), *report["domains"].items()]:
        pairs = [(row["label"], row["ctr"]) for row in rows if name in (None, row["domain"])]
        assert figures["events"] == len(pairs)
        assert figures["auc"] == pytest.approx(roc_auc_score(*zip(*pairs, strict=True)))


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
