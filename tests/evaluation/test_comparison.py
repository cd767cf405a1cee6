import numpy as np
import pytest

from a2dcdr.evaluation import comparison, metrics
from a2dcdr.evaluation.comparison import Rival, compare
from tests.evaluation.samples import dimensions, predictions, two_models


def log_loss(*arguments):
    return metrics.log_loss_terms(*arguments).value


def compared(ours, theirs, fair=None):
    fair = np.ones(len(ours), bool) if fair is None else fair
    return compare(ours, Rival("it", theirs, fair), dimensions(ours))


@pytest.mark.parametrize("most_units", [4096, 150])
def test_intervals_match_resampling_users_and_measuring_again(monkeypatch, most_units):
    monkeypatch.setattr(comparison, "_MAX_UNITS", most_units)
    random = np.random.default_rng(0)
    ours, theirs = two_models(random)
    users, label = ours["user_id"].to_numpy(), ours["label"].to_numpy()
    rows_of = np.split(np.arange(len(users)), np.cumsum(np.bincount(users))[:-1])
    resamples = [
        np.concatenate([rows_of[user] for user in random.integers(0, 300, 300)]) for _ in range(500)
    ]
    result = compared(ours, theirs)
    for name, metric in {"auc": metrics.auc, "log_loss": log_loss}.items():
        differences = [
            np.subtract(*(metric(label[r], side["ctr"].to_numpy()[r]) for side in (ours, theirs)))
            for r in resamples
        ]
        low, high = np.quantile(differences, [0.025, 0.975])
        assert result[name]["interval"] == pytest.approx([low, high], abs=0.12 * (high - low))
        assert result[name]["finding"] == "better"
        assert compared(theirs, ours)[name]["finding"] == "worse"


def test_equally_good_models_are_told_apart_about_one_time_in_twenty(monkeypatch):
    monkeypatch.setattr(comparison, "_RESAMPLES", 400)
    random, findings = np.random.default_rng(1), []
    for _ in range(200):
        ours, theirs = two_models(random, 150, noises=(1, 1))
        whole = {"domain": dimensions(ours, ["video"])["domain"]}
        findings.append(compare(ours, Rival("it", theirs, np.ones(len(ours), bool)), whole)["auc"])
    assert 0.02 <= np.mean([each["finding"] != "no clear difference" for each in findings]) <= 0.09


def test_domains_without_skips_are_compared_by_rank():
    users, ones = np.arange(400) // 2, np.ones(400)
    ours, theirs = (
        predictions(users, ones, ones, negative_ctr=ones / 2, rank=rank, popularity_rank=ones)
        for rank in (np.where(users % 2, 1.0, 3.0), np.where(users % 2, 1.0, 11.0))
    )
    result = compared(ours, theirs)
    assert (result["hr@10"]["difference"], result["ndcg@10"]["difference"]) == (0.5, 0.25)
    margin = 1.96 * 0.5 / np.sqrt(200)  # of 200 users, not of 400 events
    assert result["hr@10"]["interval"] == pytest.approx([0.5 - margin, 0.5 + margin], abs=0.01)
    assert result["auc"]["finding"] == "no clear difference"


def test_a_slice_of_few_users_gets_no_interval():
    last_day = compared(*two_models(np.random.default_rng(0)))["slices"]["day"]["2025-01-02"]
    assert last_day["events"] == 20
    assert (last_day["auc"]["interval"], last_day["auc"]["finding"]) == (None, "too few to judge")


def test_events_that_a_model_trained_on_are_left_out():
    ours, theirs = two_models(np.random.default_rng(0))
    result = compared(ours, theirs, np.arange(len(ours)) >= 1000)
    assert (result["events_left_out"], result["events"]) == (1000, len(ours) - 1000)
    kept = (theirs[name].to_numpy()[1000:] for name in ("label", "ctr"))
    assert result["auc"]["other"] == pytest.approx(metrics.auc(*kept))
