import numpy as np
import pyarrow as pa

from a2dcdr.evaluation import gate
from a2dcdr.settings import GateSettings


def judge(candidate, serving, settings, domains="ab"):
    return gate.judge(candidate, serving, domains, settings)


def predictions(skill_a, skill_b, events=4000, seed=0):
    label, domain = np.arange(events) // 2 % 2, np.arange(events) % 2
    noise = np.random.default_rng(seed).normal(size=events)
    return pa.table(
        {
            "user_id": np.arange(events).astype(str),
            "domain": np.array(["a", "b"])[domain],
            "label": label,
            "ctr": label * np.where(domain, skill_b, skill_a) + noise,
            "negative_ctr": np.full(events, np.nan),
        }
    )


def test_a_first_model_needs_only_to_beat_chance():
    verdict = judge(predictions(0.5, 0.5), None, GateSettings())
    assert (verdict.outcome, verdict.publish) == ("passed", True)


def test_one_domain_at_chance_is_refused():
    verdict = judge(predictions(1, 0), None, GateSettings())
    assert (verdict.outcome, verdict.publish) == ("refused", False)
    assert "in b is not clearly above chance" in verdict.reason


def test_the_users_floor_replaces_chance():
    assert (
        "below the floor of 0.9" in judge(predictions(1, 1), None, GateSettings(min_auc=0.9)).reason
    )
    assert judge(predictions(0, 0), None, GateSettings(min_auc=0)).publish


def test_a_model_clearly_worse_than_the_serving_one_is_refused():
    verdict = judge(predictions(0.5, 1), predictions(1, 1), GateSettings())
    assert not verdict.publish
    assert "in a is below the serving model's" in verdict.reason


def test_a_difference_within_the_noise_passes():
    assert judge(predictions(0.97, 0.97, seed=1), predictions(1, 1), GateSettings()).publish


def test_too_few_events_never_replace_a_serving_model():
    few = predictions(3, 3, events=100)
    first, later = (judge(few, serving, GateSettings()) for serving in (None, few))
    assert first.outcome == later.outcome == "too_few_events"
    assert (first.publish, later.publish) == (True, False)


def test_a_domain_without_held_out_events_is_named():
    assert (
        "too few held-out events to judge c"
        in judge(predictions(1, 1), None, GateSettings(), "abc").reason
    )
