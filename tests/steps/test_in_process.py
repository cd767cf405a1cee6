import json
import logging
import shutil

import numpy as np
import pytest

import a2dcdr
from a2dcdr import UserError
from a2dcdr.embedding_store.root import Root
from tests.fixtures import SETTINGS, read_rows, settings, write_rows


def test_fit_publishes_a_model_that_has_learned(fitted, log):
    root, outcome = fitted
    assert (outcome.version, outcome.gate["outcome"]) == (1, "passed")
    assert min(figures["auc"] for figures in outcome.metrics["domains"].values()) > 0.62
    assert outcome.metrics["events"] == pytest.approx(len(read_rows(log)) / 10, abs=2)
    ledger = json.loads(Root(root).version(1).ledger.read_text())
    assert [file["path"] for file in ledger["logs"]] == [str(log)]


def test_a_seed_repeats_a_run_whatever_the_rows_order_or_the_held_out_labels(fitted, log, tmp_path):
    root, outcome = fitted
    rows = read_rows(log)
    for row in rows[-outcome.metrics["events"] :]:
        row["label"] ^= 1
    files = [write_rows(tmp_path / f"{i}.csv", rows[i::2][::-1]) for i in (0, 1)]
    a2dcdr.fit(files, tmp_path, settings(gate__min_auc=0))
    first, second = (
        list(Root(p).version(1).table("rows").scan("values")) for p in (root, tmp_path)
    )
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_any_share_of_users_in_both_domains_trains(tmp_path, caplog, overlap):
    a2dcdr.simulate(tmp_path / "log.csv", users=300, days=10, overlap=overlap)
    with caplog.at_level(logging.WARNING):
        outcome = a2dcdr.fit(tmp_path / "log.csv", tmp_path, SETTINGS)
    assert outcome.metrics["auc"] > 0.58
    assert ("nothing can transfer" in caplog.text) == (overlap == 0)


@pytest.mark.parametrize("with_skips", [[], ["video"]])
def test_positives_alone_beat_popularity(tmp_path, with_skips):
    random, rows = np.random.default_rng(0), []
    for time, user in enumerate(random.integers(300, size=9000)):
        domain = ["product", "video"][time % 2]
        label = int(domain not in with_skips or random.random() < 0.5)
        group = user % 5 if label else random.integers(5)
        item = f"{group}-{random.integers(30)}"
        rows.append(
            {"user_id": user, "item_id": item, "domain": domain, "timestamp": time, "label": label}
        )
    log = write_rows(tmp_path / "log.csv", rows)
    outcome = a2dcdr.fit(
        log, tmp_path, settings(item_features="", context_features="", gate__min_auc=0)
    )
    product, video = outcome.metrics["domains"].values()
    assert product["ndcg@10"] > 2 * product["popularity_ndcg@10"]
    assert ("log_loss" in video) == bool(with_skips)


def test_a_tiny_log_is_published_as_unjudged(log, tmp_path):
    outcome = a2dcdr.fit(write_rows(tmp_path / "log.csv", read_rows(log)[:12]), tmp_path, SETTINGS)
    assert (outcome.version, outcome.gate["outcome"]) == (1, "too_few_events")


def test_a_loss_that_is_not_finite_stops_the_run(log, tmp_path):
    with pytest.raises(UserError, match="not finite"):
        a2dcdr.fit(log, tmp_path, settings(training__learning_rate=1e12))
    assert Root(tmp_path).status()["versions"] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model__width": 32}, "model.width 16, but this run has 32.*another --root"),
        ({"item_features": "topic"}, "item_features"),
        ({"categorical_features": "price"}, "price"),
        ({"item_features": "label"}, "label cannot be a feature"),
        ({"list_features": "topic"}, "topic a list"),
        ({"eval_since": "2030-01-01"}, "the log runs from 2025-01-"),
    ],
)
def test_settings_that_do_not_fit_the_log_or_the_root_are_named(root, days, flags, message):
    with pytest.raises(UserError, match=message):
        a2dcdr.fit(days[0], root, settings(**flags))


def test_the_same_log_given_twice_is_refused(log, tmp_path):
    with pytest.raises(UserError, match="hold the same events"):
        a2dcdr.fit([log, shutil.copy(log, tmp_path)], tmp_path, SETTINGS)


def test_a_changing_item_feature_does_not_mark_positives_among_sampled_negatives(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        {"user_id": random.integers(200), "item_id": random.integers(200), "domain": "ab"[i % 2]}
        | {"timestamp": i, "promo": f"week{i // 1000}"}
        for i in range(8000)
    ]
    noise = settings(item_features="promo", context_features="")
    outcome = a2dcdr.fit(write_rows(tmp_path / "noise.csv", rows), tmp_path, noise)
    assert outcome.metrics["auc"] == pytest.approx(0.5, abs=0.05)


def test_a_domain_that_is_held_out_whole_is_named(log, tmp_path):
    rows = read_rows(log)
    late = [row for i, row in enumerate(rows) if row["domain"] == "video" or i > len(rows) - 99]
    with pytest.raises(UserError, match='"product" has no events to train on'):
        a2dcdr.fit(write_rows(tmp_path / "log.csv", late), tmp_path, SETTINGS)
