from collections import Counter

import numpy as np
import pytest

from a2dcdr.errors import UserError
from a2dcdr.offline import saved_file
from a2dcdr.offline.fitting import Fitted
from a2dcdr.offline.interactions import Interactions
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.recommender import GraphRecommender
from a2dcdr.offline.settings import GraphSettings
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


def test_a_saved_model_gives_the_same_recommendations(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = GraphRecommender.load(tmp_path / "model")
    assert (loaded.settings, loaded.seed) == (model.settings, model.seed)
    for user, domain in [("u7", "sport"), ("newcomer", "cloth"), ("stranger", "cloth")]:
        expected = pytest.approx(dict(model.recommend(user, domain)), abs=1e-5)
        assert dict(loaded.recommend(user, domain)) == expected


def test_each_targets_own_network_is_saved(tmp_path):
    interactions, settings = Interactions.of(tables()), GraphSettings.recipe("paper")
    random = np.random.default_rng(0)
    networks = [GraphNetwork(interactions.graph, settings, random) for _ in range(2)]
    fitted = Fitted(interactions.graph, networks, None)
    saved_file.save(tmp_path / "model", 0, interactions, fitted)
    loaded = saved_file.load(tmp_path / "model")[2]
    for ours, theirs in zip(loaded.snapshots, fitted.snapshots, strict=True):
        np.testing.assert_allclose(ours.users, theirs.users, atol=1e-7)


def test_a_damaged_foreign_or_newer_file_is_refused(model, tmp_path):
    model.save(tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-100])
    np.savez(tmp_path / "pickled", header_0=np.array([{}]))
    with np.load(tmp_path / "whole") as stored:
        header = stored["header_0"].tobytes().replace(b'"format":1', b'"format":2')
        np.savez(tmp_path / "newer", **{**stored, "header_0": np.frombuffer(header, np.uint8)})
    for name in ("cut", "pickled.npz", "newer.npz"):
        with pytest.raises(UserError, match="not a saved recommender"):
            GraphRecommender.load(tmp_path / name)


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
