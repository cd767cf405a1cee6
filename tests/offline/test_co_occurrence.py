import numpy as np

from a2dcdr.offline.co_occurrence import CoOccurrence
from a2dcdr.offline.ranking import NO_ITEM
from tests.offline import tastes


def test_link_features_sum_over_the_users_items_in_each_domain():
    graph = tastes.graph()
    dense = [matrix.toarray() for matrix in graph]
    users = np.array([3, 50])
    candidates = np.stack([np.flatnonzero(dense[1][user] == 0)[:60] for user in users])
    candidates[0, -3:] = NO_ITEM
    links = CoOccurrence(graph, 1).features(users, candidates)[-1].reshape(2, 60, 2, -1)
    for side, source in enumerate([dense[1], dense[0]]):
        others = np.maximum(source.sum(0) - 1, 1)
        cosines = source.T @ dense[1] / np.sqrt(np.outer(others, dense[1].sum(0)))
        sums = np.take_along_axis(source[users] @ cosines**2, candidates, 1) * (candidates >= 0)
        assert sums.any()
        np.testing.assert_allclose(links[:, :, side, 0], np.log1p(100 * sums), rtol=1e-4)
