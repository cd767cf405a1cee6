import numpy as np
import pyarrow as pa
import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.schema import Domain, EventSchema, Feature
from a2dcdr.data_tools.timelines import cut
from a2dcdr.evaluation.slices import Slicer
from a2dcdr.times import DAY

SCHEMA = EventSchema(
    domains=[Domain(name=name, has_skips=True) for name in "ab"],
    item_features=[Feature(name="price", boundaries=(1.5, 10))],
)


def slices(users, domains, times, since=0, **columns):
    """Each scored event's value in each dimension. Each timeline is added by itself."""
    events = pa.table({"user_id": users, "domain": list(domains), "timestamp": times, **columns})
    slicer, timelines = Slicer(SCHEMA, 4, list(columns)), cut(events, "ab", 4, since)
    for number in range(len(timelines)):
        slicer.add(timelines.slice(number, 1))
    dimensions = slicer.dimensions(np.array(users)[np.array(times) >= since])
    return {name: [each.names[i] for i in each.numbers] for name, each in dimensions.items()}


def test_history_is_what_the_model_saw_strictly_earlier():
    found = slices([0] * 8 + [1], "aaaaabaab", [1, 2, 2, 3, 4, 5, 6, 6, 7], since=2)
    lengths = ["1 to 2", "1 to 2", "3", "4 or more", "0", "4 or more", "4 or more", "0"]
    assert found["history_length"] == lengths
    starts = ["own domain only", "other domain only", "both domains", "both domains", "no history"]
    assert found["cold_start"][3:] == starts


def test_a_long_log_is_sliced_by_runs_of_days():
    assert slices([0, 0], "aa", [DAY - 1, DAY])["day"] == ["1970-01-01", "1970-01-02"]
    days = slices([0] * 365, "a" * 365, np.arange(365) * DAY)["day"]
    assert (days[6], days[-1], len(set(days))) == ("1970-01-01 to 1970-01-07", "1970-12-31", 53)


def test_a_numeric_feature_is_sliced_by_ranges():
    found = slices([0] * 4, "aaaa", range(4), price=["1.5", "+2", "1e3", ""])
    assert found["price"] == ["up to 1.5", "over 1.5, to 10", "over 10", "(missing)"]


def test_rare_values_and_those_of_one_user_are_pooled():
    cities = [f"city{n:02}" for n in range(40)] + [""] * 2
    column = cities + ["ann@example.org"] * 9 + cities
    found = slices([0] * 51 + [1] * 42, "a" * 93, range(93), city=column)["city"]
    assert set(found) == {"(missing)", "(other)", *cities[:29]}
    assert found[:29] == cities[:29]


def test_a_column_of_ids_is_refused():
    with pytest.raises(UserError, match="request has more than 10,000 values"):
        slices([0] * 10_001, "a" * 10_001, range(10_001), request=list(map(str, range(10_001))))
