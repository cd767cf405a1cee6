"""Embeddings from the graph's leading singular vectors, as a start for training."""

import numpy as np
from scipy import linalg, sparse

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.interactions import Graph

# Added to the degrees. Without them, small islands of the graph take the leading vectors.
_USER_PRIOR, _ITEM_PRIOR = 5, 10
_SPARE_VECTORS = 10
_ITERATIONS = 6


def spectral_embeddings(graph: Graph, width: int, random: np.random.Generator) -> Array:
    """[users, width], of mean square 1, by subspace iteration on the domains' joined graph."""
    joined = sparse.hstack(graph, "csr")
    user_scales = sparse.diags((joined.getnnz(1) + _USER_PRIOR) ** -0.5)
    item_scales = sparse.diags((joined.getnnz(0) + _ITEM_PRIOR) ** -0.5)
    matrix = (user_scales @ joined @ item_scales).astype(np.float32)
    basis = random.standard_normal((matrix.shape[0], width + _SPARE_VECTORS), np.float32)
    for _ in range(_ITERATIONS):
        basis = linalg.qr(matrix @ (matrix.T @ basis), mode="economic")[0]
    projected = matrix.T @ basis
    squares, rotation = np.linalg.eigh(projected.T @ projected)
    # The first vector only tells how active a user is.
    vectors = (basis @ rotation * np.sqrt(np.maximum(squares, 0)))[:, ::-1][:, 1 : width + 1]
    vectors = np.pad(vectors, [(0, 0), (0, width - vectors.shape[1])])
    return vectors / (np.sqrt(np.mean(vectors**2)) + 1e-12)
