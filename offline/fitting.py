"""Chooses the length of training on held-out interactions, then trains again on all of them."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.evaluation.metrics import ndcg, ranks
from a2dcdr.offline.blend import Blend
from a2dcdr.offline.interactions import Graph, hold_out
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.ranking import Scorer, draw_candidates, score
from a2dcdr.offline.settings import GraphSettings
from a2dcdr.offline.trainer import Trainer

logger = logging.getLogger(__name__)

_VALIDATION_USERS = 10_000
_VALIDATION_NEGATIVES = 255


class Fitted:
    """Each list has an entry for each domain. One network may serve them all."""

    def __init__(self, graph: Graph, networks: list[GraphNetwork], blend: Blend | None) -> None:
        self.networks, self.blend = networks, blend
        propagated = {network: network.propagate(graph) for network in set(networks)}
        self.snapshots = [propagated[network][i] for i, network in enumerate(networks)]
        self.scorers: list[Scorer] = (
            blend.scorers(self.snapshots, graph) if blend else [s.score for s in self.snapshots]
        )


def fit_graph(graph: Graph, settings: GraphSettings, seed: int) -> Fitted:
    random, domains = np.random.default_rng([seed, 1]), range(len(graph))
    rest, held_out = hold_out(graph, random, _VALIDATION_USERS)
    questions = [
        (part.users, draw_candidates(matrix, part, _VALIDATION_NEGATIVES, random))
        for matrix, part in zip(rest, held_out, strict=True)
    ]
    trials, networks = [], []
    for target in domains if settings.per_target else [None]:
        served = [domain for domain in domains if target in (None, domain)]
        trainer = Trainer(rest, settings, seed, target)
        length = _search(trainer, rest, {domain: questions[domain] for domain in served})
        trials += [s for i, s in enumerate(trainer.network.propagate(rest)) if i in served]
        logger.info("Training for %d steps on all interactions.", length)
        trainer = Trainer(graph, settings, seed, target)
        trainer.train(length)
        networks += [trainer.network] * len(served)
    blends = settings.co_occurrence and any(len(part.users) for part in held_out)
    return Fitted(graph, networks, Blend.learn(trials, rest, questions, random) if blends else None)


def _search(trainer: Trainer, graph: Graph, questions: dict[int, tuple[Array, Array]]) -> int:
    """Returns the best number of steps, and leaves the network as it was then."""
    network, settings = trainer.network, trainer.network.settings
    limit = settings.max_epochs * math.ceil(max(m.nnz for m in graph) / settings.batch_size)
    steps, best_steps, best_quality, best_values = 0, 0, -math.inf, []
    while steps < limit and steps - best_steps < settings.patience * settings.check_steps:
        stretch = min(settings.check_steps, limit - steps)
        trainer.train(stretch)
        steps += stretch
        snapshots = network.propagate(graph)
        quality = _quality([score(snapshots[i].score, *asked) for i, asked in questions.items()])
        logger.info("Step %d: validation NDCG %.4f", steps, quality)
        if quality > best_quality:
            best_steps, best_quality = steps, quality
            best_values = [variable.numpy() for variable in network.variables]
    for variable, value in zip(network.variables, best_values, strict=True):
        variable.assign(value)
    return best_steps


def _quality(scores: Sequence[Array]) -> float:
    """NDCG without a cutoff, which is steadier. With nothing held out, it is 0."""
    joined = np.concatenate(scores)
    places = ranks(joined[:, 0], joined[:, 1:], np.random.default_rng(0))
    return ndcg(places, joined.shape[1]) if len(places) else 0.0
