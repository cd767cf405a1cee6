import numpy as np
import pyarrow as pa
import pytest

from a2dcdr.evaluation.explanation import TERMS, TimelineSample, contributions, representation_map
from tests.evaluation.samples import DOMAINS, explanation


@pytest.mark.parametrize(("terms", "shares"), [(3, [0.2, 0.3, 0.5]), (2, [3 / 8, 5 / 8])])
def test_contributions_are_shares_of_absolute_size(terms, shares):
    explained = explanation(np.random.default_rng(0), terms)
    everyone, cold, *_ = contributions(explained, DOMAINS)
    assert everyone["shares"] == pytest.approx(dict(zip(TERMS[-terms:], shares, strict=True)))
    own, other = explained["history_length"][explained["domain"] == 0].T
    assert (everyone["events"], cold["events"]) == (len(own), np.sum((own == 0) & (other > 0)))


def test_the_map_keeps_distances_and_leaves_out_empty_histories():
    explained = explanation(np.random.default_rng(0))
    explained["representations"][explained["history_length"] == 0] = 1000
    points, _ = representation_map(explained, DOMAINS)
    origin = points["product, encompassing"].mean(axis=0)
    distances = [np.linalg.norm(group.mean(axis=0) - origin) for group in points.values()]
    assert distances == pytest.approx([0, 9, 0, 6], abs=0.3)
    explained["history_length"][:] = 0
    assert representation_map(explained, DOMAINS) is None


def test_the_sample_stays_small_however_much_is_added():
    sample, timelines = TimelineSample(), pa.record_batch([pa.array([[1] * 100] * 70)], ["label"])
    for _ in range(100):
        sample.add(timelines)
    assert 200 <= len(sample.timelines()) <= 400
