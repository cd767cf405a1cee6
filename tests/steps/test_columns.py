"""Lists, catalogue files and weights, from the log to the served score. All data is simulated."""

import numpy as np
import pytest

import a2dcdr
from tests.fixtures import read_rows, settings, write_rows

TAGS = [f"tag{i}" for i in range(8)]
NOW = 1_700_000_000_000


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each user likes one tag. Items are too many to learn, and three in four skips are dropped."""
    folder, random = tmp_path_factory.mktemp("columns"), np.random.default_rng(0)
    tags = [random.choice(TAGS, random.integers(1, 4), replace=False) for _ in range(5000)]
    items = [{"item_id": i, "tags": "|".join(names)} for i, names in enumerate([*tags, TAGS[:1]])]
    whole = []
    for time, (user, item) in enumerate(random.integers([200, 5000], size=(30_000, 2))):
        label = int(random.random() < (0.6 if TAGS[user % 8] in tags[item] else 0.05))
        event = {"user_id": user, "item_id": item, "domain": "ab"[time % 2], "label": label}
        whole.append(event | {"timestamp": NOW + 60_000 * time, "w": 1 if label else 4})
    kept = [row for row in whole if row["label"] or random.random() < 0.25]
    flags = {"item_features": "tags", "list_features": "tags", "context_features": ""}
    flags |= {"catalogue": write_rows(folder / "items.csv", items), "columns__weight": "w"}
    spaced = [
        {"id": row["item_id"], "tags:token_seq": row["tags"].replace("|", " ")} for row in items
    ]
    flags["domains__b__catalogue"] = write_rows(folder / "b.item", spaced)
    outcome = a2dcdr.fit(write_rows(folder / "log.csv", kept), folder / "root", settings(**flags))
    return folder, outcome, whole


def test_a_list_from_a_catalogue_file_is_learned_and_weights_keep_the_level(trained):
    folder, outcome, whole = trained
    assert outcome.metrics["auc"] > 0.68
    with a2dcdr.Ranker(folder / "root") as ranker:
        items, now = list(map(str, range(100))), whole[-1]["timestamp"]
        scores = [ranker.score(str(user), "a", items, timestamp=now) for user in range(200)]
    assert np.mean(scores) == pytest.approx(np.mean([row["label"] for row in whole]), rel=0.12)


def test_lists_score_the_same_offline_and_served(trained):
    folder, _, _ = trained
    events = [row for row in read_rows(folder / "log.csv") if row["user_id"] == "3"]
    a2dcdr.evaluate(write_rows(folder / "u.csv", events), folder / "root", None, folder / "ctr.csv")
    with a2dcdr.Ranker(folder / "root") as ranker:
        history = [{k: v for k, v in row.items() if k != "w"} for row in events]
        for row in read_rows(folder / "ctr.csv"):
            options = {"timestamp": row["timestamp"], "history": history}
            found = ranker.score("3", row["domain"], [row["item_id"]], **options)
            assert found == [pytest.approx(row["ctr"], abs=1e-5)]


def test_an_item_without_events_has_its_listed_features(trained):
    with a2dcdr.Ranker(trained[0] / "root") as ranker:

        def score(item, tags=None):
            return ranker.score(
                "0", "a", [item], timestamp=2 * NOW, item_features=tags and {"tags": [tags]}
            )

        assert score("5000") == score("new", "tag0") != score("new")
        assert (
            score("new", ["tag0", "tag5"])
            == score("new", "['tag0', 'tag5']")
            == score("new", "tag0|tag5")
        )
        assert score("new", "tag0|tag5") == score("new", " tag0, tag5,tag0") != score("new", "tag0")


def test_a_list_is_split_at_spaces_only_in_the_domain_whose_recbole_file_was(trained):
    with a2dcdr.Ranker(trained[0] / "root") as ranker:
        for domain, splits in [("a", False), ("b", True)]:
            tags = {"tags": ["tag0 tag5", ["tag0", "tag5"]]}
            text, listed = ranker.score("0", domain, ["new", "new"], item_features=tags)
            assert (text == pytest.approx(listed)) == splits


def test_a_leak_stops_the_run_and_allowed_bad_rows_are_saved(log, tmp_path):
    rows = [row | {"device": row["label"]} for row in read_rows(log)]
    rows[3]["user_id"] = ""
    with pytest.raises(a2dcdr.UserError, match="device all but gives away the label"):
        a2dcdr.fit(write_rows(tmp_path / "log.csv", rows), tmp_path, settings(max_bad_share=0.01))
    assert len((tmp_path / "reports" / "1-bad-rows.csv").read_text().splitlines()) == 2
