import pytest
import tensorflow as tf

from a2dcdr.model.spike_damper import SpikeDamper


def test_only_a_spike_is_damped_and_a_lasting_rise_is_soon_accepted():
    damper = SpikeDamper()
    factors = [float(damper([tf.constant([norm])])) for norm in [0.0, 2.0, 2.0, 800.0, 5.0]]
    assert factors == [1, 1, 1, pytest.approx(8 / 800), 1]
    assert [float(damper([tf.constant([80.0])])) for _ in range(50)][-1] == 1
