import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from a2dcdr.evaluation import metrics

EVENTS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 5), st.integers(0, 3)), min_size=2, max_size=40
).map(lambda events: np.array(events).T)


@given(EVENTS)
def test_auc_with_ties_equals_scikit_learns(events):
    labels, scores, _ = events
    assume(0 < labels.mean() < 1)
    assert metrics.auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))


def test_tiny_scores_give_scikit_learns_figures():
    random = np.random.default_rng(0)
    scores = (random.random(50_000) * 0.005).astype(np.float32)
    labels = (random.random(50_000) < scores).astype(int)
    assert metrics.auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert metrics.log_loss_terms(labels, scores).value == pytest.approx(
        log_loss(labels, scores), rel=1e-5
    )


def test_constant_scores_are_no_better_than_chance():
    assert metrics.auc(np.array([0, 1, 1, 0, 1]), np.ones(5)) == 0.5
    ranks = metrics.ranks(
        np.ones(20_000), np.ones((20_000, 999), np.int8), np.random.default_rng(0)
    )
    assert metrics.hit_rate(ranks) == pytest.approx(0.01, abs=0.003)


@given(EVENTS)
def test_gauc_weights_by_impressions_and_skips_users_with_one_class(events):
    labels, scores, users = events
    judged = [users == user for user in set(users) if 0 < labels[users == user].mean() < 1]
    aucs = [roc_auc_score(labels[mine], scores[mine]) for mine in judged]
    expected = np.average(aucs, weights=np.sum(judged, axis=1)) if judged else np.nan
    assert metrics.gauc_terms(labels, scores, users).value == pytest.approx(expected, nan_ok=True)


@given(EVENTS, st.randoms(use_true_random=False))
def test_a_weighted_event_counts_as_that_many_events(events, random):
    labels, scores, users = events
    assume(0 < labels.mean() < 1)
    ctr, weights = (scores + 1) / 7, np.array([random.randint(1, 4) for _ in labels])
    expected = [score(labels, ctr, sample_weight=weights) for score in (roc_auc_score, log_loss)]
    figures = [
        metrics.auc(labels, ctr, weights),
        metrics.log_loss_terms(labels, ctr, weights).value,
    ]
    assert figures == pytest.approx(expected)
    for terms, columns in [
        (metrics.gauc_terms, (labels, ctr, users)),
        (metrics.calibration_terms, (labels, ctr)),
    ]:
        repeated = terms(*(np.repeat(column, weights) for column in columns))
        assert terms(*columns, weights).value == pytest.approx(repeated.value, nan_ok=True)


def test_one_class_has_no_auc():
    assert np.isnan(metrics.auc(np.ones(3, int), np.arange(3)))


def test_hit_rate_and_ndcg_follow_the_rank():
    negatives = np.array([[1, 2, np.nan] + [0] * 9, [9] * 12, [0] * 12])
    ranks = metrics.ranks(np.array([0.5, 0.5, 0.5]), negatives, np.random.default_rng(0))
    assert ranks.tolist() == [3, 13, 1]
    assert metrics.hit_rate(ranks) == pytest.approx(2 / 3)
    assert metrics.ndcg(ranks) == pytest.approx((0.5 + 0 + 1) / 3)


def test_the_standard_error_is_the_spread_of_auc_over_samples_of_users():
    random, users, aucs, errors = np.random.default_rng(0), np.repeat(np.arange(200), 5), [], []
    for _ in range(300):
        labels = np.repeat(random.integers(0, 2, 200), 5)
        scores = labels + np.repeat(random.normal(size=200), 5)
        auc, influence = metrics.auc_with_influence(labels, scores)
        aucs.append(auc)
        errors.append(metrics.standard_error(influence, users))
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.15)
