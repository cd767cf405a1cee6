import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from a2dcdr.model.layers import TAFC

RANDOM = np.random.default_rng(0)
USERS, ITEMS = (RANDOM.normal(size=(4, n, 16)).astype(np.float32) for n in (3, 5))


@pytest.mark.parametrize("scale", [1, 100])
def test_scores_equal_equations_9_and_10_written_out(scale):
    expected = np.empty((4, 5))
    for i, j in np.ndindex(4, 5):
        item = ITEMS[i, j] * scale
        attention = softmax([np.dot(item, h) / np.sqrt(16) for h in USERS[i]])
        fused = sum(weight * h for weight, h in zip(attention, USERS[i], strict=True))
        expected[i, j] = np.dot(fused, item)
    np.testing.assert_allclose(TAFC()(USERS, ITEMS * scale), expected, rtol=1e-4, atol=1e-5)


def test_gradients_equal_finite_differences():
    users, items = tf.constant(USERS, tf.float64), tf.constant(ITEMS, tf.float64)
    analytic, numeric = tf.test.compute_gradient(TAFC(dtype="float64"), [users, items])
    for ours, theirs in zip(analytic, numeric, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_shared_candidates_score_as_if_each_user_had_them():
    own = np.broadcast_to(ITEMS[0], ITEMS.shape)
    np.testing.assert_allclose(TAFC()(USERS, ITEMS[0]), TAFC()(USERS, own), atol=1e-5)


def test_the_ablation_sums_the_representations():
    expected = np.einsum("bd,bnd->bn", USERS.sum(1), ITEMS)
    np.testing.assert_allclose(TAFC(target_aware=False)(USERS, ITEMS), expected, atol=1e-5)
