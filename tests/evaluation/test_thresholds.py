import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.schema import Domain, EventSchema
from a2dcdr.evaluation.thresholds import check_thresholds, parse_thresholds

SCHEMA = EventSchema(
    domains=[Domain(name="shop.eu", has_skips=False), Domain(name="video", has_skips=True)]
)
FIGURES = {"shop.eu": {"auc": 0.9, "hr@10": 0.2}, "video": {"auc": 0.7, "log_loss": 0.5}}


@pytest.mark.parametrize(
    ("kind", "bounds", "met", "reason"),
    [
        ("minimum", {"AUC": "0.8"}, False, "auc 0.7 in video misses the minimum of 0.8"),
        ("minimum", {"shop.eu.auc": 0.8}, True, "auc 0.9 in shop.eu meets the minimum of 0.8"),
        ("minimum", {"hr@10": 0.2}, True, "hr@10 0.2 in shop.eu meets the minimum of 0.2"),
        ("maximum", {"log_loss": 0.4}, False, "log_loss 0.5 in video misses the maximum of 0.4"),
    ],
)
def test_a_bound_holds_in_each_domain_that_has_the_metric(kind, bounds, met, reason):
    result = check_thresholds(parse_thresholds(kind, bounds, SCHEMA), FIGURES)
    assert result == {"met": met, "reason": reason}


@pytest.mark.parametrize("video", [{}, {"video": {"auc": None}}])
def test_a_silent_domain_does_not_pass(video):
    thresholds = parse_thresholds("minimum", {"auc": 0.6}, SCHEMA)
    assert not check_thresholds(thresholds, {"shop.eu": FIGURES["shop.eu"], **video})["met"]


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"accuracy": 1}, "one of events, auc"),
        ({"video.hr@10": 1}, 'got "video.hr@10"'),
        ({"music.auc": 1}, 'not "music"'),
        ({"auc": "0,7"}, "Expected a number"),
        ({"auc": "nan"}, "Expected a number"),
    ],
)
def test_a_bound_that_could_never_apply_is_refused(bounds, message):
    with pytest.raises(UserError, match=message):
        parse_thresholds("minimum", bounds, SCHEMA)
