import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.encoders import LightGCN

RANDOM = np.random.default_rng(0)
GRAPH = [RANDOM.random((6, count)) < 0.4 for count in (5, 7)]
GRAPH[0][0] = False  # a user of one domain
EDGES = [np.argwhere(matrix) for matrix in GRAPH]
USERS = [RANDOM.standard_normal((6, 3), np.float32) for _ in GRAPH]
ITEMS = [RANDOM.standard_normal((matrix.shape[1], 3), np.float32) for matrix in GRAPH]
NO_ITEMS = [items[:, :0] for items in ITEMS]


def normalised(matrix, damping=0.5):
    return (
        matrix
        / np.maximum(matrix.sum(1), 1)[:, None] ** 0.5
        / np.maximum(matrix.sum(0), 1) ** damping
    )


def test_by_default_it_is_lightgcn_on_each_domain():
    users, items = LightGCN()(EDGES, USERS, ITEMS)
    for i, matrix in enumerate(map(normalised, GRAPH)):
        adjacency = np.block([[np.zeros((6, 6)), matrix], [matrix.T, 0 * matrix.T @ matrix]])
        mean = sum(np.linalg.matrix_power(adjacency, hop) for hop in range(3)) / 3
        expected = mean @ np.vstack([USERS[i], ITEMS[i]])
        np.testing.assert_allclose(np.vstack([users[i], items[i]]), expected, atol=1e-5)


def test_joined_domains_propagate_as_one_graph():
    layer = LightGCN(4, 3, joined=True, item_damping=0.25)
    users, items = layer(EDGES, [USERS[0]] * 2, NO_ITEMS)
    joined = normalised(np.hstack(GRAPH), 0.25)
    third = joined.T @ joined @ joined.T @ USERS[0]
    np.testing.assert_allclose(np.vstack(items), third, atol=1e-5)
    np.testing.assert_allclose(users[0], joined[:, :5] @ third[:5], atol=1e-5)
    np.testing.assert_allclose(users[0] + users[1], joined @ third, atol=1e-5)


def test_a_wrong_shape_says_what_was_expected_and_what_came():
    with pytest.raises(ValueError, match=r"LightGCN expected .*width.*got .*\[5, 2\]"):
        LightGCN()(EDGES, USERS, [items[:, :2] for items in ITEMS])
    with pytest.raises(ValueError, match="first hop below 2, got 2"):
        LightGCN(2, 2)


def test_it_survives_saving_inside_another_model(tmp_path):
    values = [tf.constant(value) for value in EDGES + USERS + ITEMS]
    symbols = [keras.Input(value.shape[1:], dtype=value.dtype) for value in values]
    layer = LightGCN(3, 1, True, 0.3)
    model = keras.Model(symbols, layer(symbols[:2], symbols[2:4], symbols[4:])[0][1])
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(
        keras.models.load_model(tmp_path / "model.keras")(values), model(values)
    )
