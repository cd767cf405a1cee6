"""Models that are run beside ours."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from a2dcdr.data_tools.ragged import Array, to_offsets
from a2dcdr.evaluation.metrics import ndcg
from a2dcdr.offline.interactions import Graph, hold_out
from a2dcdr.offline.ranking import Scorer, draw_candidates, sampled_ranks

# Regularisation, and the confidence in an interaction. The best on a validation split is used.
_ALS_CHOICES = [(100.0, 30.0), (300.0, 100.0), (1000.0, 400.0), (3000.0, 1500.0)]
_ALS_FACTORS = 128
_ALS_ITERATIONS = 10


def popularity(graph: Graph, seed: int) -> list[Scorer]:
    def scorer(degrees: Array) -> Scorer:
        return lambda users, candidates: degrees[candidates]

    return [scorer(matrix.getnnz(0)) for matrix in graph]


def als(graph: Graph, seed: int) -> list[Scorer]:
    """`implicit`'s alternating least squares, on the two domains as one catalogue."""
    random = np.random.default_rng([seed, 1])
    rest, held_out = hold_out(graph, random, 4000)
    candidates = [
        draw_candidates(m, part, 255, random) for m, part in zip(rest, held_out, strict=True)
    ]

    def quality(choice: tuple[float, float]) -> float:
        tasks = zip(_factorise(rest, *choice, seed), held_out, candidates, strict=True)
        places = [sampled_ranks(scorer, part.users, items, random) for scorer, part, items in tasks]
        return ndcg(np.concatenate(places))

    return _factorise(graph, *max(_ALS_CHOICES, key=quality), seed)


def _factorise(graph: Graph, regularisation: float, confidence: float, seed: int) -> list[Scorer]:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # implicit runs threads of its own.
        model = AlternatingLeastSquares(
            _ALS_FACTORS, regularisation, confidence, iterations=_ALS_ITERATIONS, random_state=seed
        )
        model.fit(sparse.hstack(graph, "csr"), show_progress=False)

    def scorer(items: Array) -> Scorer:
        return lambda users, candidates: np.einsum(
            "bnd,bd->bn", items.take(candidates, axis=0), model.user_factors[users]
        )

    starts = to_offsets(np.array([matrix.shape[1] for matrix in graph]))
    return [scorer(items) for items in np.split(model.item_factors, starts[1:-1])]


PEERS: dict[str, Callable[[Graph, int], list[Scorer]]] = {"popularity": popularity, "als": als}
