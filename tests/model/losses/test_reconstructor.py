import numpy as np
import pytest
import tensorflow as tf

from a2dcdr.model.losses import Reconstructor


def test_the_loss_is_equation_8_and_the_original_gets_no_gradient():
    original, encompassing, specific = tf.unstack(tf.random.stateless_normal([3, 6, 4], [0, 0]))
    layer = Reconstructor()
    with tf.GradientTape() as tape:
        tape.watch([original, specific])
        loss = layer(original, encompassing, specific, tf.range(6) < 5)
    kernel, bias = layer.get_weights()
    recovered = np.hstack([encompassing, specific]) @ kernel + bias
    assert recovered.min() < 0
    assert float(loss) == pytest.approx(np.mean(np.sum((recovered - original)[:5] ** 2, 1)), 1e-5)
    assert [g is None for g in tape.gradient(loss, [original, specific])] == [True, False]
