import numpy as np
import pytest
import tensorflow as tf
from scipy import sparse

from a2dcdr.offline.batches import Sampler
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.objective import Objective
from a2dcdr.offline.settings import GraphSettings
from a2dcdr.offline.spectrum import spectral_embeddings
from a2dcdr.offline.trainer import Trainer
from tests.offline import tastes

GRAPH = tastes.graph()


def test_the_encoders_never_see_an_edge_that_is_asked_for():
    batch = Sampler(GRAPH[0], GraphSettings(batch_size=100), np.random.default_rng(0)).draw()
    asked = set(zip(batch.users, batch.answers, strict=True))
    assert len(asked) == 100
    assert GRAPH[0][batch.users, batch.answers].all()
    assert not asked & set(map(tuple, batch.edges))


def test_the_spectral_start_puts_users_of_one_taste_together():
    bestseller = sparse.csr_matrix(np.ones((120, 1)))  # It joins the tastes into one graph.
    vectors = spectral_embeddings([*GRAPH, bestseller], 5, np.random.default_rng(0))
    groups = np.array([tastes.taste(name) for name in sorted(f"u{i}" for i in range(120))])
    assert (groups[np.argsort(-vectors @ vectors.T)[:, :5]] == groups[:, None]).all()


@pytest.mark.parametrize(("recipe", "target"), [("tuned", None), ("paper", 1)])
def test_every_loss_of_the_paper_moves_the_four_user_tables(recipe, target):
    settings, random = GraphSettings.recipe(recipe, flags=tastes.SMALL), np.random.default_rng(0)
    tf.random.set_seed(0)
    network = GraphNetwork(GRAPH, settings, random)
    objective, tables = Objective(network, target), tf.nest.flatten(network.users)
    batches = [Sampler(matrix, settings, random).draw() for matrix in GRAPH]
    with tf.GradientTape(persistent=True) as tape:
        terms = objective.terms(batches, tf.range(64))
    moved = {
        name: [gradient is not None for gradient in tape.gradient(term, tables)]
        for name, term in terms.items()
    }
    assert moved == {
        "click": [True] * 4,
        # Towards one target, the source's specific representation has no part in equation 4.
        "alignment": [True, target is None, True, True],
        "disentanglement": [True] * 4,
        "club_fit": [False] * 4,
        "reconstruction": [True] * 4,
    }


def test_the_papers_recipe_learns_tastes_from_a_random_start():
    flags = {"width": 8, "learning_rate": 0.03, "auxiliary_users": 16}
    trainer = Trainer(GRAPH, GraphSettings.recipe("paper", flags=flags), 0, target=1)
    trainer.train(60)
    seen = GRAPH[1].toarray() > 0
    items = np.tile(np.arange(seen.shape[1]), (len(seen), 1))
    scores = trainer.network.propagate(GRAPH)[1].score(np.arange(len(seen)), items)
    same_taste = (seen @ seen.T @ seen)[
        np.arange(len(seen)), np.where(seen, -np.inf, scores).argmax(1)
    ]
    assert same_taste.mean() > 0.7  # One in six would be chance.
