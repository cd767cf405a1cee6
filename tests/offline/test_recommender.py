from collections import Counter

import numpy as np
import pytest

from a2dcdr.errors import UserError
from a2dcdr.offline.recommender import GraphRecommender
from tests.offline import tastes


def tables():
    """With a user who has been in Sport alone."""
    result = tastes.tables()
    result["sport"]["user_id"] += ["newcomer"] * 3
    result["sport"]["item_id"] += ["i2", "i8", "i14"]
    return result


@pytest.fixture(scope="module")
def model():
    return GraphRecommender(**tastes.SMALL).fit(tables())


def test_it_recommends_new_items_of_the_users_taste_best_first(model):
    items, scores = zip(*model.recommend("u7", "cloth"), strict=True)
    assert [tastes.taste(item) for item in items] == [1] * 10
    assert not {("u7", item) for item in items} & set(zip(*tables()["cloth"].values(), strict=True))
    assert list(scores) == sorted(scores, reverse=True)


def test_a_taste_carries_over_to_a_domain_that_is_new_to_the_user(model):
    assert {tastes.taste(item) for item, _ in model.recommend("newcomer", "cloth", 5)} == {2}


def test_an_unknown_user_gets_the_most_popular_items(model):
    counts = Counter(tables()["cloth"]["item_id"])
    found = [counts[item] for item, _ in model.recommend("stranger", "cloth", 3)]
    assert found == [count for _, count in counts.most_common(3)]


def test_scores_agree_with_recommendations_whatever_else_is_asked(model):
    (first, high), (second, low) = model.recommend("u7", "sport", 2)
    scores = model.score("u7", "sport", [second, "unknown", first, second])
    np.testing.assert_allclose(scores, [low, -np.inf, high, low], rtol=1e-4)
    assert len(model.score("u7", "sport", [])) == 0


def test_the_order_of_rows_changes_nothing(model):
    backwards = {d: {name: ids[::-1] for name, ids in t.items()} for d, t in tables().items()}
    again = GraphRecommender(**tastes.SMALL).fit(backwards)
    items = ["i1", "i2", "i3"]
    # A softmax leaves the scores' level free, so rounding moves it.
    found, expected = (np.diff(each.score("u7", "cloth", items)) for each in (again, model))
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_tables_too_small_for_validation_still_fit():
    tiny = {"a": {"user_id": [1, 2], "item_id": [5, 6]}, "b": {"user_id": [1], "item_id": [5]}}
    model = GraphRecommender(**tastes.SMALL).fit(tiny)
    ((item, score),) = model.recommend(1, "a")
    assert item == "6"
    assert np.isfinite(score)
    assert model.recommend(1, "b") == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.recommend("u7", "food"), 'sport or cloth, got "food"'),
        (lambda model: model.recommend("u7", "sport", 0), "count of at least 1"),
        (lambda model: model.score("u7", "sport", "i1"), "list of item ids"),
        (lambda _: GraphRecommender().recommend("u7", "sport"), "Call fit first"),
        (lambda _: GraphRecommender("best"), 'tuned or paper, got "best"'),
        (lambda _: GraphRecommender(depth=3), "no setting depth"),
        (lambda _: GraphRecommender(hops=2), "skipped_hops: expected fewer than the 2 hops"),
        (lambda _: GraphRecommender(seed=-1), "as seed, got -1"),
    ],
)
def test_a_mistake_is_explained(model, mistake, message):
    with pytest.raises(UserError, match=message):
        mistake(model)
