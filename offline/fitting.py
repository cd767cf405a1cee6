"""Chooses the length of training on held-out interactions, then trains again on all of them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.evaluation.metrics import ndcg, ranks
from a2dcdr.offline.batches import edge_list
from a2dcdr.offline.blend import Blend
from a2dcdr.offline.interactions import Graph, hold_out
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.ranking import Scorer, draw_candidates, score
from a2dcdr.offline.settings import GraphSettings
from a2dcdr.offline.trainer import Trainer

logger = logging.getLogger(__name__)

_VALIDATION_USERS = 10_000
_VALIDATION_NEGATIVES = 255


@dataclass(frozen=True)
class Fitted:
    """Each list has an entry for each domain."""

    scorers: list[Scorer]
    steps: list[int]
    networks: list[GraphNetwork]
    graph: Graph

    def representations(self, domain: int) -> Array:
        """What TAFC fuses for this domain: [users, representations, width]."""
        network = self.networks[domain]
        encoded = network.encode([edge_list(matrix) for matrix in self.graph])
        return network.user_vectors(encoded, domain).numpy()


def fit_graph(graph: Graph, settings: GraphSettings, seed: int) -> Fitted:
    random, domains = np.random.default_rng([seed, 1]), range(len(graph))
    rest, held_out = hold_out(graph, random, _VALIDATION_USERS)
    questions = [
        (part.users, draw_candidates(matrix, part, _VALIDATION_NEGATIVES, random))
        for matrix, part in zip(rest, held_out, strict=True)
    ]
    trial_scorers, scorers, steps, networks = [], [], [], []
    for target in domains if settings.per_target else [None]:
        served = [domain for domain in domains if target in (None, domain)]
        trial = Trainer(rest, settings, seed, target)
        length = _search(trial, rest, {domain: questions[domain] for domain in served})
        logger.info("Training for %d steps on all interactions.", length)
        final = Trainer(graph, settings, seed, target)
        final.train(length)
        for found, own in [
            (trial_scorers, trial.network.scorers(rest)),
            (scorers, final.network.scorers(graph)),
        ]:
            found += [own[domain] for domain in served]
        steps += [length] * len(served)
        networks += [final.network] * len(served)
    if settings.co_occurrence and any(len(part.users) for part in held_out):
        scorers = Blend(trial_scorers, rest, questions, random).scorers(scorers, graph)
    return Fitted(scorers, steps, networks, graph)


def _search(trainer: Trainer, graph: Graph, questions: dict[int, tuple[Array, Array]]) -> int:
    """Returns the best number of steps, and leaves the network as it was then."""
    network, settings = trainer.network, trainer.network.settings
    limit = settings.max_epochs * math.ceil(max(m.nnz for m in graph) / settings.batch_size)
    steps, best_steps, best_quality, best_values = 0, 0, -math.inf, []
    while steps < limit and steps - best_steps < settings.patience * settings.check_steps:
        stretch = min(settings.check_steps, limit - steps)
        trainer.train(stretch)
        steps += stretch
        scorers = network.scorers(graph)
        quality = _quality([score(scorers[i], *question) for i, question in questions.items()])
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
