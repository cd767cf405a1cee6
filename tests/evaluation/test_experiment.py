import numpy as np
import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.schema import Domain
from a2dcdr.evaluation.experiment import experiment, lift
from a2dcdr.evaluation.metrics import Ratio
from a2dcdr.evaluation.slices import MISSING, Dimension
from tests.evaluation.samples import DOMAINS, predictions

USERS = np.repeat(np.arange(400), 10)
LABEL = np.random.default_rng(0).random(len(USERS)) < np.where(USERS % 2, 0.3, 0.2)


def arm(random, users, gain=1.0):
    impressions = np.ceil(random.lognormal(2, 1, users)).astype(int)
    return Ratio(random.binomial(impressions, gain * random.beta(2, 12, users)), impressions)


def analysed(names, numbers, control=None, has_skips=True, **columns):
    events = predictions(USERS, LABEL, np.zeros(len(USERS)), **columns)
    domains = [Domain(name=name, has_skips=has_skips) for name in DOMAINS]
    return experiment(events, domains, Dimension(names, numbers), control)


def test_simulated_a_a_experiments_are_rejected_about_one_time_in_twenty():
    random = np.random.default_rng(0)
    p_values = [lift(arm(random, 500), arm(random, 500))["p_value"] for _ in range(2000)]
    assert np.mean(np.less(p_values, 0.05)) == pytest.approx(0.05, abs=0.015)


def test_the_interval_holds_the_true_lift_and_agrees_with_the_test():
    random = np.random.default_rng(0)
    results = [lift(arm(random, 400, 1.15), arm(random, 800)) for _ in range(600)]
    covered = [result["interval"][0] < 0.15 < result["interval"][1] for result in results]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    for result in results:
        assert (result["p_value"] < 0.05) == (result["finding"] != "no clear difference")


def test_too_few_users_or_clicks_get_no_p_value():
    random = np.random.default_rng(0)
    assert lift(arm(random, 5), arm(random, 500))["p_value"] is None
    silent = lift(arm(random, 500), arm(random, 500, gain=0))
    assert (silent["lift"], silent["finding"]) == (None, "too few to judge")


def test_crossed_users_and_events_without_an_arm_are_counted_and_left_out():
    numbers = USERS % 2
    numbers[0], numbers[-25:] = 1, 2
    result = analysed(["Control", "B", MISSING], numbers)
    assert (result["users_in_several_arms"], result["events_without_arm"]) == (1, 25)
    control, treated = (LABEL[(numbers == n) & (USERS > 0)].mean() for n in (0, 1))
    assert result["arms"]["Control"] == {"users": 198, "click_rate": pytest.approx(control)}
    assert result["arms"]["B"]["lift"] == pytest.approx(treated / control - 1)
    assert result["domains"]["video"]["arms"]["B"]["finding"] == "better"


def test_weights_restore_the_click_rate_of_downsampled_skips():
    result = analysed(["a", "b"], USERS % 2, "b", weight=np.where(LABEL, 1.0, 4.0))
    rate = LABEL[USERS % 2 == 1].mean()
    assert result["arms"]["b"]["click_rate"] == pytest.approx(rate / (rate + 4 * (1 - rate)))
    assert result["arms"]["a"]["finding"] == "worse"


@pytest.mark.parametrize(
    ("numbers", "options", "message"),
    [
        (np.arange(len(USERS)) % 2, {}, "400 of 400 users are in more than one arm"),
        (USERS * 0, {}, "Expected 2 to 20 arms in the --arm column, got a"),
        (USERS % 2, {"control": "old"}, 'no arm "old".*are a, b'),
        (USERS % 2, {"has_skips": False}, "needs a domain with skips"),
    ],
)
def test_what_is_no_experiment_by_user_is_refused(numbers, options, message):
    with pytest.raises(UserError, match=message):
        analysed(["a", "b"], numbers, **options)
