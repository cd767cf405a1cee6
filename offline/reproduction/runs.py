"""One model on one pair with one seed. Finished runs are kept, so that none is done twice."""

import hashlib
import logging
import os
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.errors import UserError
from a2dcdr.evaluation.metrics import hit_rate, ndcg
from a2dcdr.object_store import on_disk
from a2dcdr.offline.ranking import Scorer, catalogue_ranks, draw_candidates, sampled_ranks
from a2dcdr.offline.reproduction.pairs import Pair
from a2dcdr.offline.reproduction.peers import PEERS
from a2dcdr.offline.settings import GraphSettings

logger = logging.getLogger(__name__)

FORMAT = 1
NEGATIVES = 999
_PICTURED_USERS = 50
_SOURCES = ("evaluation", "model", "offline")

Model: TypeAlias = GraphSettings | str  # ours, or a peer's name


@dataclass(frozen=True)
class Run:
    """The ranks of each domain's test rows."""

    sampled: list[Array]
    catalogue: list[Array]  # empty unless it was asked for
    seconds: float
    representations: Array  # [users, representations, width], for the second domain; a sample


def figures(ranks: Sequence[Array]) -> tuple[float, float]:
    """HR@10 and NDCG@10 in percent, averaged over the seeds' ranks."""
    joined = np.concatenate(ranks)
    return 100 * hit_rate(joined), 100 * ndcg(joined)


class Runs:
    """A run is taken up again only by the same code, data, settings and seed."""

    def __init__(self, folder: Path, seeds: int) -> None:
        on_disk(folder).mkdir(parents=True, exist_ok=True)
        self.folder, self.seeds = folder, seeds

    def of(self, pair: Pair, model: Model, label: str, catalogue: bool = False) -> list[Run]:
        """A run for each seed. Ranking the whole `catalogue` can take as long as the training."""
        recipe = model if isinstance(model, str) else model.model_dump_json()
        runs = []
        for seed in range(self.seeds):
            identity = str([FORMAT, _code_digest(), pair.digest(), recipe, seed]).encode()
            path = self.folder / f"{pair.name}-{hashlib.sha256(identity).hexdigest()[:16]}.npz"
            kept = path.exists() and (not catalogue or bool(_load(path).catalogue))
            logger.info("%s, %s, seed %d%s", pair.name, label, seed, ": kept" if kept else "")
            if not kept:
                _save(path, _run(pair, model, seed, catalogue))
            runs.append(_load(path))
        return runs


@cache
def _code_digest() -> str:
    package = Path(__file__).parents[2]
    sources = sorted(path for name in _SOURCES for path in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _run(pair: Pair, model: Model, seed: int, whole_catalogue: bool) -> Run:
    start = time.perf_counter()
    scorers, representations = _fit(pair, model, seed)
    sampled, catalogue = [], []
    for domain, (scorer, seen, test) in enumerate(
        zip(scorers, pair.graph, pair.tests, strict=True)
    ):
        # The negatives follow from the seed alone, so all models meet the same ones.
        random = np.random.default_rng([seed, 2, domain])
        candidates = draw_candidates(seen, test, NEGATIVES, random)
        sampled.append(sampled_ranks(scorer, test.users, candidates, random))
        if whole_catalogue:
            catalogue.append(catalogue_ranks(scorer, seen, test, random))
    return Run(sampled, catalogue, time.perf_counter() - start, representations)


def _fit(pair: Pair, model: Model, seed: int) -> tuple[list[Scorer], Array]:
    if isinstance(model, str):
        return PEERS[model](pair.graph, seed), np.zeros((0, 0, 0))
    from a2dcdr.offline.fitting import fit_graph  # Kept runs are reported without TensorFlow.

    fitted = fit_graph(pair.graph, model, seed)
    shared = np.flatnonzero(np.all([matrix.getnnz(1) for matrix in pair.graph], axis=0))
    users = np.random.default_rng(seed).permutation(shared)[:_PICTURED_USERS]
    return fitted.scorers, fitted.snapshots[1].users.numpy()[users]


def _save(path: Path, run: Run) -> None:
    draft = path.with_suffix(f".{os.getpid()}.draft")
    ranks: dict[str, Any] = {f"sampled_{i}": ranks for i, ranks in enumerate(run.sampled)}
    ranks |= {f"catalogue_{i}": ranks for i, ranks in enumerate(run.catalogue)}
    with draft.open("wb") as file:
        np.savez_compressed(
            file, format=FORMAT, seconds=run.seconds, representations=run.representations, **ranks
        )
    rename_durably(draft, path)


def _load(path: Path) -> Run:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            sampled, catalogue = (
                [stored[name] for name in sorted(stored) if name.startswith(kind)]
                for kind in ("sampled", "catalogue")
            )
            return Run(sampled, catalogue, float(stored["seconds"]), stored["representations"])
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
        raise UserError(f"{path} is damaged. Delete it, and that run is done again.") from None
