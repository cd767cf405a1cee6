import numpy as np
import pytest
import tensorflow as tf

from a2dcdr.model.losses import DCMMD, squared_mmd

RANDOM = np.random.default_rng(0)
A, B, C = (tf.constant(RANDOM.normal(i, size=(12, 4)), tf.float32) for i in range(3))


def direct_mmd(first, second):
    def mean(function, xs, ys):
        return np.mean([function(np.sum((x - y) ** 2)) for x in xs for y in ys])

    both = [first, second]
    spread = np.mean([mean(float, xs, ys) for xs in both for ys in both])

    def kernel(distance):
        return np.mean([np.exp(-distance / (width * spread)) for width in (0.25, 1, 4)])

    return mean(kernel, first, first) + mean(kernel, second, second) - 2 * mean(kernel, *both)


def test_mmd_equals_a_direct_computation():
    assert float(squared_mmd(A, B[:7])) == pytest.approx(direct_mmd(A.numpy(), B.numpy()[:7]), 1e-4)


def test_a_weight_of_zero_leaves_a_sample_out():
    weights = tf.constant([1.0] * 7 + [0.0] * 5)
    assert float(squared_mmd(A, B, None, weights)) == pytest.approx(
        float(squared_mmd(A, B[:7])), 1e-4
    )


@pytest.mark.parametrize(("first", "weights"), [(A, None), (A * 0, None), (B, tf.zeros(12))])
def test_equal_or_empty_samples_give_zero_and_a_finite_gradient(first, weights):
    with tf.GradientTape() as tape:
        tape.watch(first)
        distance = squared_mmd(first, tf.identity(first), weights)
    assert float(distance) == pytest.approx(0, abs=1e-6)
    assert np.isfinite(tape.gradient(distance, first)).all()


def test_only_the_specific_representation_maximises_equation_4():
    layer = DCMMD()
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([A, B, C])
        loss = layer(A, B, C)
        plain = squared_mmd(A, B) + squared_mmd(A, layer.disguise(C))
    assert float(loss) == pytest.approx(float(plain))
    sources = [C, A, B, *layer.trainable_variables]
    reversed_, *others = tape.gradient(loss, sources)
    expected, *expected_others = tape.gradient(plain, sources)
    assert np.abs(expected).max() > 1e-4
    np.testing.assert_allclose(reversed_, -expected, atol=1e-6)
    for ours, theirs in zip(others, expected_others, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
