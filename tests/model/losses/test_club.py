import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.losses import CLUB

WIDTH = 4


def gaussians(correlation, count=4000):
    specific, noise = np.random.default_rng(0).normal(size=(2, count, WIDTH)).astype(np.float32)
    return tf.constant(correlation * specific + (1 - correlation**2) ** 0.5 * noise), tf.constant(
        specific
    )


def minimise(loss, variables, steps=300):
    optimizer = keras.optimizers.legacy.Adam(0.02)

    @tf.function(autograph=False)
    def step():
        optimizer.minimize(loss, variables)

    for _ in range(steps):
        step()


@pytest.mark.parametrize("r", [0.0, 0.5, 0.8])
def test_the_bound_reaches_its_closed_form_for_correlated_gaussians(r):
    keras.utils.set_random_seed(0)
    club, pair = CLUB(16), gaussians(r)
    club(*pair)
    minimise(lambda: club(*pair)[1], club.trainable_variables)
    bound = float(club(*pair)[0])
    assert bound == pytest.approx(WIDTH * r**2 / (1 - r**2), rel=0.1, abs=0.08)
    assert bound >= -WIDTH / 2 * np.log(1 - r**2)


def test_minimising_both_losses_removes_the_dependence():
    keras.utils.set_random_seed(0)
    club, mixing = CLUB(16), tf.Variable(1.5)
    noise, specific = gaussians(0.0)
    club(noise, specific)

    def losses():
        return club(mixing * specific + noise, specific)

    minimise(lambda: losses()[1], club.trainable_variables)
    before = float(losses()[0])
    minimise(lambda: sum(losses()), [mixing, *club.trainable_variables])
    assert float(losses()[0]) < before / 20
    assert abs(float(mixing)) < 0.15


def test_the_bound_moves_only_the_inputs_and_the_likelihood_only_q():
    club, pair = CLUB(), gaussians(0.5, 50)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(pair)
        bound, likelihood = club(*pair)
    sources = [*pair, *club.trainable_variables]
    assert [g is not None for g in tape.gradient(bound, sources)] == [True] * 2 + [False] * 4
    assert [g is not None for g in tape.gradient(likelihood, sources)] == [False] * 2 + [True] * 4


def test_a_weight_of_zero_leaves_a_sample_out():
    club, (encompassing, specific) = CLUB(), gaussians(0.5, 50)
    weighted = club(encompassing, specific, tf.range(50) < 30)
    np.testing.assert_allclose(weighted, club(encompassing[:30], specific[:30]), rtol=1e-4)


def test_a_weight_is_read_once_so_that_no_read_can_race_with_its_update():
    club, pair = CLUB(), gaussians(0.5, count=8)
    club(*pair)
    graph = tf.function(club, autograph=False).get_concrete_function(*pair).graph
    reads = [op for op in graph.get_operations() if op.type == "ReadVariableOp"]
    assert len(reads) == len(club.weights) == 4
