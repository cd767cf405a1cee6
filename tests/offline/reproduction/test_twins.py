import numpy as np
from scipy import sparse

from a2dcdr.offline.interactions import HeldOut
from a2dcdr.offline.reproduction.twins import has_twin


def test_a_twin_has_the_same_other_users_and_belongs_to_the_user():
    own = sparse.csr_matrix([[0, 0], [1, 0], [1, 1], [0, 1], [0, 1], [0, 0]])
    other = sparse.csr_matrix([[1], [1], [1], [0], [0], [0]])
    rows = HeldOut(np.array([0, 0, 5]), np.array([0, 1, 0]))
    assert has_twin(own, other, rows).tolist() == [True, False, False]
