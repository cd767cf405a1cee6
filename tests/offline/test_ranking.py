import numpy as np
import pytest
from scipy import sparse

from a2dcdr.evaluation.metrics import hit_rate
from a2dcdr.offline.interactions import hold_out
from a2dcdr.offline.ranking import NO_ITEM, catalogue_ranks, draw_candidates, sampled_ranks
from tests.offline import tastes


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("negatives", [20, 999])
def test_negatives_are_distinct_and_new_to_the_user(negatives, random):
    (seen, _), (held, _) = hold_out(tastes.graph(), random)
    for user, answer, row in zip(
        *held, draw_candidates(seen, held, negatives, random), strict=True
    ):
        allowed = set(seen.indices) - set(seen[user].indices) - {answer}
        drawn = row[1:][row[1:] != NO_ITEM]
        assert row[0] == answer
        assert set(drawn) <= allowed
        assert len(set(drawn)) == len(drawn) == min(negatives, len(allowed))


def test_a_constant_score_does_no_better_than_chance(random):
    candidates = np.tile(np.arange(100), (4000, 1))
    ranks = sampled_ranks(lambda _, items: 0.0 * items, np.zeros(4000, int), candidates, random)
    assert hit_rate(ranks) == pytest.approx(0.1, abs=0.02)


def test_screening_leaves_ranks_in_the_whole_catalogue_exact(random):
    matrix = sparse.csr_matrix(random.random((150, 5000)) < 0.02, dtype=np.float32)
    (seen,), (held,) = hold_out([matrix], random)
    scores = random.random(seen.shape, np.float32)
    scores[held] = 1 - random.random(len(held.users)) * 0.01
    unseen = (seen.toarray() == 0) & (seen.getnnz(0) > 0)
    expected = 1 + np.sum((scores[held.users] > scores[held][:, None]) & unseen[held.users], axis=1)
    found = catalogue_ranks(lambda users, items: scores[users[:, None], items], seen, held, random)
    assert 0.1 < hit_rate(expected) < 0.9
    np.testing.assert_array_equal(found, np.minimum(expected, 11))
