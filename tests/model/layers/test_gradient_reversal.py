import numpy as np
import tensorflow as tf

from a2dcdr.model.layers import GradientReversal


def test_values_pass_and_gradients_are_reversed_and_scaled():
    values = tf.constant([1.0, -2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(values)
        passed = GradientReversal(0.5)(values)
        loss = tf.reduce_sum(passed**3)
    np.testing.assert_array_equal(passed, values)
    np.testing.assert_allclose(tape.gradient(loss, values), [-1.5, -6, -13.5])
