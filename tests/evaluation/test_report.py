import numpy as np
import pytest

from a2dcdr.evaluation.report import report
from tests.evaluation.samples import predictions


def test_ranking_scores_are_never_ordered_against_probabilities():
    random = np.random.default_rng(0)
    ranked, users = np.arange(900) < 300, random.integers(20, size=900)
    label = ranked | (random.random(900) < 0.3)
    ctr, negative = random.random(900) + label / 2, np.where(ranked, random.random(900), np.nan)

    def overall(scale):
        columns = dict.fromkeys(["rank", "popularity_rank"], np.where(ranked, 1, np.nan))
        columns |= {"domain": np.where(ranked, "a", "b"), "negative_ctr": scale * negative / 3}
        return report(predictions(users, label, np.where(ranked, scale / 3, 0.5) * ctr, **columns))

    found, rescaled = overall(1), overall(0.01)
    assert [rescaled["auc"], rescaled["gauc"]] == pytest.approx([found["auc"], found["gauc"]])
    own = [found["domains"][name]["auc"] for name in "ab"]
    assert found["auc"] == pytest.approx(np.average(own, weights=[300, 600]))
