"""Default settings on the public data sets. docs/benchmarks.md says where to get them."""

import a2dcdr
from tests.fixtures import public_data


def test_kuairand_reaches_its_auc(tmp_path):
    settings = a2dcdr.Settings(
        item_features="tag,duration_ms", context_features="tab", eval_since="2022-05-05"
    )
    outcome = a2dcdr.fit(public_data("kuairand_short_long.csv.gz"), tmp_path, settings)
    assert outcome.version == 1
    assert outcome.metrics["auc"] >= 0.735


def test_food_kitchen_beats_popularity(tmp_path):
    outcome = a2dcdr.fit(public_data("amazon_food_kitchen.csv.gz"), tmp_path)
    assert outcome.version == 1
    for figures in outcome.metrics["domains"].values():
        assert figures["hr@10"] > figures["popularity_hr@10"]
        assert figures["ndcg@10"] > figures["popularity_ndcg@10"]
