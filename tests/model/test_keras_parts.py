"""What every layer promises as an ordinary Keras part."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.encoders import BehaviourTransformer, History
from a2dcdr.model.layers import TAFC, FeedForward, GradientReversal, TrackRecord
from a2dcdr.model.losses import CLUB, DCMMD, Reconstructor


def floats(*shape):
    return tf.random.stateless_normal(shape, [sum(shape), 1])


def transformer_inputs(width):
    end = tf.constant([[[0], [2]], [[3], [1]]])
    history = History(floats(2, 2, 3, 8), tf.ones([2, 2, 3], tf.int64), 0 * end, end)
    return [history, floats(2, 1, width), tf.constant([[5], [9]], tf.int64)]


def record_inputs(fields):
    ones = [[2, 1, 3, 8], [2, 1, 3], [2, 1, 4, 3], [1, 4, fields], [1, 4]]
    return [tf.ones(shape, tf.int32) for shape in ones]


PARTS = {
    "FeedForward": (FeedForward, lambda width: [floats(5, 2, 8)]),
    "TrackRecord": (lambda: TrackRecord(False), record_inputs),
    "GradientReversal": (lambda: GradientReversal(0.5), lambda width: [floats(5, 8)]),
    "TAFC": (lambda: TAFC(False), lambda width: [floats(5, 3, 8), floats(5, 4, width)]),
    "DCMMD": (lambda: DCMMD(7), lambda width: [floats(5, 8), floats(6, 8), floats(6, width)]),
    "CLUB": (lambda: CLUB(7), lambda width: [floats(5, 8), floats(5, width)]),
    "Reconstructor": (
        lambda: Reconstructor("relu"),
        lambda width: [floats(5, 3), floats(5, 8), floats(5, width)],
    ),
    "BehaviourTransformer": (lambda: BehaviourTransformer(2, 3), transformer_inputs),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_survives_saving_inside_another_model(name, tmp_path):
    make, inputs = PARTS[name]
    values = inputs(8)
    symbols = tf.nest.map_structure(
        lambda value: keras.Input(batch_shape=value.shape, dtype=value.dtype), values
    )
    model = keras.Model(tf.nest.flatten(symbols), make()(*symbols))
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(tf.nest.flatten(values)), model(tf.nest.flatten(values)))
    assert loaded.layers[-1].get_config() == model.layers[-1].get_config()


@pytest.mark.parametrize("name", sorted(PARTS.keys() - {"FeedForward", "GradientReversal"}))
def test_a_wrong_shape_says_what_was_expected_and_what_came(name):
    make, inputs = PARTS[name]
    with pytest.raises(ValueError, match=rf"{name} expected .*(width|fields).*got .*9\]"):
        make()(*inputs(9))
