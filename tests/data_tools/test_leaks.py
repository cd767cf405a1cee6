import numpy as np
import pyarrow as pa
import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.leaks import check_leaks, find_leaks
from a2dcdr.data_tools.survey import survey
from a2dcdr.log_settings import LogSettings

COUNT = 6000
SETTINGS = LogSettings(context_features="x")
random = np.random.default_rng(0)
USER = random.integers(0, 300, COUNT)
STRENGTH = random.normal(size=COUNT)
CLICK = random.logistic(size=COUNT) < 3 * STRENGTH - 2
RARE = random.random(COUNT) < 0.01
NOISE = random.random(COUNT)


def surveyed(values, clicked=CLICK, users=USER):
    columns = {"user_id": users, "user_hash": users, "item_id": ["7"] * COUNT}
    columns |= {"domain": ["a"] * COUNT, "timestamp": range(COUNT), "label": clicked.astype("int8")}
    return survey([pa.table(columns | {"x": np.asarray(values).astype(str)})])


@pytest.mark.parametrize(
    "found",
    [
        surveyed(np.where(CLICK ^ (NOISE < 0.01), "liked", "no")),
        surveyed(np.where(CLICK, 5 + 60 * NOISE, 6 * NOISE)),
        surveyed(np.where(CLICK, np.char.add("order-", NOISE.astype(str)), "")),
        surveyed(np.where(RARE, NOISE, 0), RARE),
        surveyed(CLICK, users=USER * 0),
    ],
    ids=["a noisy copy", "watch time", "filled after a click", "rare clicks", "one user"],
)
def test_a_feature_that_gives_the_label_away_stops_the_run_unless_trusted(found):
    with pytest.raises(UserError, match=r'x all but gives away.*"a".*trusted_features=x'):
        check_leaks(found, SETTINGS)
    assert not list(find_leaks(found, LogSettings(context_features="x", trusted_features="x")))


@pytest.mark.parametrize(
    "found",
    [
        surveyed(STRENGTH),
        surveyed(np.arange(COUNT)),
        surveyed(np.char.add("request-", NOISE.astype(str))),
        surveyed(np.char.add("phone-", USER.astype(str)), USER % 3 == 0),
        surveyed([""] * COUNT),
        surveyed(STRENGTH, np.ones(COUNT)),
    ],
    ids=["AUC of 0.92", "row number", "unique id", "id of a user's device", "blank", "no skips"],
)
def test_an_honest_feature_passes(found):
    assert not list(find_leaks(found, SETTINGS))
