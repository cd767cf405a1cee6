"""Finds test items that are probably a product which the user has in the other domain."""

import numpy as np
from scipy import sparse

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.interactions import HeldOut, Matrix

MIN_SIMILARITY = 0.7


def has_twin(own: Matrix, other: Matrix, rows: HeldOut) -> Array:
    """Whether one of the user's items in the other domain has nearly the same other users."""
    shared = (own.T.tocsr()[rows.items] @ other).multiply(other[rows.users])
    scaled = shared @ sparse.diags(np.maximum(other.getnnz(0) - 1, 1) ** -0.5)
    cosines = scaled.max(axis=1).toarray()[:, 0] / np.sqrt(own.getnnz(0)[rows.items])
    return cosines >= MIN_SIMILARITY
