import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from a2dcdr.embedding_store.table import Table
from a2dcdr.model import embedding_rows
from a2dcdr.model.embedding_rows import EmbeddingRows, RowGradient
from tests.fixtures import SETTINGS

COUNT, WIDTH = 11, SETTINGS.model.width
ALL = np.arange(COUNT)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(embedding_rows, "PIECE", 4)


def make_rows(shards=1):
    keras.utils.set_random_seed(0)
    return EmbeddingRows(COUNT, SETTINGS, ["/CPU:0"] * shards)


def update(rows, *replicas):
    """Each replica maps positions to their gradient."""
    found = []
    for gradients in replicas:
        positions, values = tf.constant(list(gradients)), tf.constant(list(gradients.values()))
        gradient, pace = tf.tile(values[:, None], [1, WIDTH]), tf.cast(positions + 1, tf.float32)
        found.append(RowGradient(positions, rows(positions), gradient, pace))
    rows.update(found, tf.constant(3.0))
    return dict(rows.state())


def test_a_row_that_replicas_share_changes_once_by_their_summed_gradient():
    apart = update(make_rows(), {1: 1.0, 5: 2.0}, {5: -0.5, 2: 3.0})
    np.testing.assert_equal(apart, update(make_rows(), {1: 1.0, 2: 3.0, 5: 1.5}))


@pytest.mark.parametrize("shards", [3, COUNT + 1])
def test_shards_divide_the_rows_and_change_no_result(shards):
    rows, gradients = make_rows(shards), {9: 1.0, 0: 2.0, 4: -1.0}
    sizes = [shard.shape[0] for shard in rows.values.shards]
    assert (sum(sizes), max(sizes)) == (COUNT, -(-COUNT // shards))
    np.testing.assert_equal(update(rows, gradients), update(make_rows(), gradients))


def test_state_comes_in_pieces_that_any_shards_can_take_up():
    state, rows = update(make_rows(2), {3: 1.0, 10: 1.0}), make_rows(3)
    assert max(map(len, state.values())) == 4
    rows.restore(state)
    np.testing.assert_equal(dict(rows.state()), state)


def test_a_reset_returns_to_the_untrained_rows_which_all_differ():
    rows = make_rows(2)
    untrained = dict(rows.state())
    update(rows, {3: 1.0, 10: 1.0})
    rows.reset()
    np.testing.assert_equal(dict(rows.state()), untrained)
    assert len(np.unique(rows(ALL), axis=0)) == COUNT


def test_stored_rows_are_taken_up_by_key_and_new_ones_stay_untrained():
    rows = make_rows(2)
    values, squares = rows(ALL).numpy(), np.zeros(COUNT)
    stored = np.arange(3 * WIDTH, dtype=np.float16).reshape(3, WIDTH)
    table = Table.of(np.array([10, 15, 90]), values=stored, squares=np.array([1.0, 2.0, 3.0]))
    rows.take_up(table, keys=10 * ALL)
    values[[1, 9]], squares[[1, 9]] = stored[[0, 2]], [1, 3]
    np.testing.assert_equal([rows(ALL).numpy(), rows.squares.read(ALL).numpy()], [values, squares])
