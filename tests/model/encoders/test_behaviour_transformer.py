import numpy as np
import pytest
import tensorflow as tf

from a2dcdr.model.encoders import BehaviourTransformer, History
from a2dcdr.times import DAY

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.normal(size=(2, 1, 6, 8)).astype(np.float32)
TIMES = np.broadcast_to(np.arange(6) * 60_000, (2, 1, 6))
REQUEST = RANDOM.normal(size=(1, 1, 8)).astype(np.float32)


def encode(layer, tokens=TOKENS, times=TIMES, start=1, end=4, now=10**6):
    bounds = [tf.fill([2, 1, 1], bound) for bound in (start, end)]
    history = History(tf.constant(tokens), tf.constant(times), *bounds)
    return layer(history, tf.constant(REQUEST), tf.constant([[now]], tf.int64)).numpy()


@pytest.mark.parametrize("heads", [1, 3])
def test_a_query_sees_its_range_and_nothing_else(heads):
    layer = BehaviourTransformer(heads)
    alone = encode(layer, TOKENS[:, :, 1:4], TIMES[:, :, 1:4], 0, 3)
    np.testing.assert_allclose(encode(layer), alone, atol=1e-5)
    assert not np.allclose(encode(layer, start=0), alone, atol=1e-3)


def test_a_domains_encoders_read_that_domains_events_alone():
    layer = BehaviourTransformer()
    before, after = encode(layer), encode(layer, TOKENS * np.float32([1, 2]).reshape(2, 1, 1, 1))
    np.testing.assert_array_equal(before[0], after[0])
    assert not np.allclose(before[1], after[1])
    assert not np.allclose(before[0, 0], before[0, 1])


def test_age_counts_up_to_the_longest_gap():
    layer = BehaviourTransformer(longest_gap=10**7)
    assert not np.allclose(encode(layer), encode(layer, now=10**6 + DAY))
    np.testing.assert_array_equal(encode(layer, now=DAY), encode(layer, now=900 * DAY))
