import numpy as np
import pyarrow as pa
import pytest

from a2dcdr import UserError
from a2dcdr.data_tools import survey as surveying
from a2dcdr.data_tools.survey import survey
from a2dcdr.log_settings import LogSettings

UNTOLD = LogSettings()


def events(count=400, **columns):
    defaults = {
        "user_id": ["u"] * count,
        "user_hash": [1] * count,
        "item_id": ["7"] * count,
        "domain": ["a", "b"] * (count // 2),
        "timestamp": range(count),
        "label": pa.array([0, 1, 1, 1] * (count // 4), pa.int8()),
    }
    return pa.table(defaults | columns)


def test_each_domain_has_its_own_objective():
    assert [(d.name, d.has_skips) for d in survey([events()]).domains()] == [
        ("a", True),
        ("b", False),
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"domain": ["a", "b", "c", "a"]}, 'two domains, found 3: "a", "b", "c"'),
        ({"domain": ["a"] * 4}, "two domains, found 1"),
        ({"label": [0, 1, 0, 1]}, '"a" has no clicks'),
        ({"label": [0, 1, None, 1]}, '"a" has skips, but 1 of its events have no label'),
    ],
)
def test_a_log_that_cannot_be_learned_from_is_refused(columns, message):
    with pytest.raises(UserError, match=message):
        survey([events(4, **columns)]).domains()


@pytest.mark.parametrize(
    ("name", "values", "numeric"),
    [
        ("tag", [str(i % 40) for i in range(400)], False),
        ("duration", [str(i) for i in range(400)], True),
        ("paid", [str(i) for i in range(400)], True),
        ("author_id", [str(i) for i in range(400)], False),
        ("price", ["1.5", "2", "", "NA"] * 100, True),
        ("colour", ["red", "7.5"] * 200, False),
        ("blank", [""] * 400, False),
    ],
)
def test_a_features_kind_is_guessed_from_its_values(name, values, numeric):
    assert survey([events(**{name: values})]).feature(name, UNTOLD, 400).numeric == numeric


def test_buckets_are_learned_from_training_events_only():
    found = survey([events(size=[str(i) for i in range(400)])])
    assert (
        190
        < max(found.feature("size", LogSettings(numeric_features="size"), until=200).boundaries)
        < 200
    )


def test_a_large_log_is_split_from_a_bounded_even_sample(monkeypatch):
    monkeypatch.setattr(surveying, "_SAMPLE_SIZE", 5000)
    table = events(40_000)
    found = survey([table[i : i + 2000] for i in range(0, 40_000, 2000)])
    assert found.events == 40_000
    assert len(found.sample) <= 5000
    np.testing.assert_allclose(found.newest(0.1), 36_000, rtol=0.03)


def test_commas_between_digits_are_not_guessed_at():
    with pytest.raises(UserError, match='"17,64", which may be numbers or lists'):
        survey([events(price=["17,64", "3"] * 200)]).feature("price", UNTOLD, 400)


def test_a_log_of_dates_alone_cannot_teach_the_time_of_day():
    hourly, daily = (events(timestamp=np.arange(400) * 3_600_000 * hours) for hours in (1, 24))
    assert survey([hourly]).covers_the_clock()
    assert not survey([daily]).covers_the_clock()


def test_a_leading_zero_after_a_comma_shows_that_it_is_a_decimal_comma():
    price = survey([events(price=["17,64", "3,05"] * 200)]).feature("price", UNTOLD, 400)
    assert price.boundaries == (3.05, 17.64)
