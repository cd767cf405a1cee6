import numpy as np
import pyarrow as pa
import pytest

from a2dcdr.errors import UserError
from a2dcdr.offline.interactions import Interactions, hold_out
from tests.offline import tastes

TABLE = {"user_id": ["7", "8"], "item_id": ["x", "x"]}


def test_numbers_and_strings_name_the_same_user_and_repeats_count_once():
    other = pa.table({"user_id": [9, 7, 7], "item_id": ["y", "x", "x"], "price": [1, 2, 3]})
    interactions = Interactions.of({"a": TABLE, "b": other})
    assert interactions.users.to_pylist() == ["7", "8", "9"]
    assert interactions.graph[0].toarray().tolist() == [[1], [1], [0]]
    assert interactions.graph[1].toarray().tolist() == [[1, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"user": ["1"], "item_id": ["x"]}, "for b with a column user_id"),
        ("b.csv", "for b with a column user_id"),
        ({"user_id": [], "item_id": []}, "for b has no rows"),
        ({"user_id": ["1", "2"], "item_id": ["x", None]}, "no item_id in row 2"),
        ({"user_id": [1.0, np.nan], "item_id": ["x", "y"]}, "no user_id in row 2"),
        ({"user_id": ["1", "2"], "item_id": ["x"]}, "differ in length"),
    ],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises(UserError, match=message):
        Interactions.of({"a": TABLE, "b": table})


def test_two_domains_are_needed():
    with pytest.raises(UserError, match="two tables"):
        Interactions.of({"a": TABLE})


def test_held_out_rows_leave_the_graph_one_for_each_user():
    graph = tastes.graph()
    for whole, rest, held in zip(graph, *hold_out(graph, np.random.default_rng(0)), strict=True):
        assert (whole.getnnz(1) - rest.getnnz(1) == 1).all()
        assert (whole - rest)[held.users, held.items].all()
        assert rest.getnnz(0)[held.items].all()


def test_a_table_with_skips_is_refused():
    clicks = {"user_id": ["a", "b"], "item_id": ["x", "y"], "label": [1, 1]}
    assert Interactions.of({"one": clicks, "two": clicks}).graph[0].nnz == 2
    with pytest.raises(UserError, match="two has rows with label 0"):
        Interactions.of({"one": clicks, "two": clicks | {"label": [1, 0]}})
