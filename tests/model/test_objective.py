"""The whole model on hand-made timelines, with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from a2dcdr.data_tools.ragged import to_offsets
from a2dcdr.data_tools.schema import Domain, EventSchema
from a2dcdr.model.batches import KeyedTimelines, make_batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.embedding_rows import EmbeddingRows
from a2dcdr.model.objective import A2DCDR, Step
from tests.fixtures import settings

LIMIT, ROWS = 8, 40


def make_model(skips=(True, False), **flags):
    keras.utils.set_random_seed(0)
    domains = [Domain(name=n, has_skips=s) for n, s in zip("ab", skips, strict=True)]
    description = ModelDescription(
        events=EventSchema(domains=domains),
        settings=settings(**flags),
        longest_gap=10**9,
        time_of_day=True,
    )
    model = A2DCDR(description, EmbeddingRows(ROWS, description.settings))
    model.rows.values.write(tf.range(ROWS), tf.random.normal([ROWS, 16], stddev=0.3))
    model(step(users((1, 1))))
    for weight in model.network.record.weights:
        weight.assign(tf.random.normal(weight.shape, stddev=0.05))
    return model


def users(*lengths):
    """For each pair, a user with that many events in each domain, then one more of each."""
    random = np.random.default_rng(0)
    domain = np.concatenate([[*random.permutation([0] * a + [1] * b), 0, 1] for a, b in lengths])
    offsets = to_offsets(np.sum(lengths, axis=1) + 2)
    timestamp = np.cumsum(random.integers(1, 10**6, len(domain)))
    timestamp[offsets[1:] - 1] = timestamp[offsets[1:] - 2]
    keys = np.column_stack([random.integers(2, ROWS, len(domain)), domain])
    label = random.integers(0, 2, len(domain)) | domain
    columns = {"keys": keys, "domain": domain, "timestamp": timestamp, "label": label}
    return KeyedTimelines.of(offsets, columns | {"scored": np.ones(len(domain))})


def step(timelines):
    rows, batch = make_batch(
        timelines, timelines.keys, np.arange(10, dtype=np.int32).reshape(2, 5, 1), LIMIT
    )
    probes = batch.slot[to_offsets(timelines.scored)[timelines.offsets[1:]] - 1]
    zeros = np.zeros((2, 5), np.float32)
    evidence = np.ones(len(rows), np.float32)
    inputs = Step(
        rows.astype(np.int32),
        evidence,
        batch,
        timelines.weight[timelines.scored],
        zeros,
        zeros[:, 0],
        probes,
    )
    return tf.nest.map_structure(tf.constant, inputs)


EDGES = [(0, 0), (1, 0), (0, 1), (LIMIT, LIMIT), (LIMIT + 1, 0), (40, LIMIT + 1)]


@pytest.mark.parametrize("lengths", [EDGES, [(0, 0)], [(0, 0), (0, 0)], [(3, 0), (9, 0)]])
def test_empty_short_full_and_overlong_histories_give_finite_scores_and_gradients(lengths):
    model, inputs = make_model(), step(users(*lengths))
    rows = model.rows(inputs.rows)
    with tf.GradientTape() as tape:
        tape.watch(rows)
        terms = model.loss_terms(rows, inputs, training=True)
    gradients = tape.gradient(terms["loss"], [rows, *model.trainable_variables])
    for values in [model(inputs), *terms.values(), *gradients]:
        assert np.isfinite(tf.convert_to_tensor(values)).all()


def test_a_batch_without_one_domains_events_trains():
    timelines = users((5, 5))
    for domain in (0, 1):
        inputs = step(timelines.scoring(timelines.domain == domain))
        assert np.isfinite(make_model().train_step(inputs)["loss"])


def test_batch_mates_and_their_order_change_no_score():
    model, timelines = make_model(), users(*EDGES)
    together = model(step(timelines))
    alone = [model(step(timelines.take(np.array([i])))) for i in range(len(EDGES))]
    np.testing.assert_allclose(together, np.concatenate(alone), atol=1e-5)
    backwards = model(step(timelines.take(np.arange(len(EDGES))[::-1])))
    np.testing.assert_allclose(backwards, np.concatenate(alone[::-1]), atol=1e-5)


def test_no_score_depends_on_its_label_or_on_events_at_its_time_or_later():
    model, timelines = make_model(skips=(True, True)), users((12, 12))
    timelines.timestamp[9:12] = timelines.timestamp[10]
    others = np.arange(26) >= 9
    changed = replace(timelines, label=timelines.label ^ others, keys=timelines.keys.copy())
    others[10] = False
    changed.keys[others, 0] = 2
    before, after = model(step(timelines)).numpy(), model(step(changed)).numpy()
    np.testing.assert_allclose(after[~others], before[~others], atol=1e-6)

    earlier = replace(timelines, label=timelines.label ^ (np.arange(26) == 8))
    assert abs(model(step(earlier))[10] - before[10]) > 1e-4


@pytest.mark.parametrize("cross_domain", [True, False])
def test_the_other_domain_counts_unless_it_is_switched_off(cross_domain):
    model, timelines = make_model(model__cross_domain=cross_domain), users((6, 6))
    changed = replace(timelines, keys=timelines.keys.copy())
    changed.keys[timelines.domain == 1, 0] = 2
    moved = np.abs(model(step(changed)) - model(step(timelines)))[timelines.domain == 0]
    assert (moved.max() > 1e-4) == cross_domain


def test_the_objective_is_equation_12():
    weights = {"alignment": 2.0, "disentanglement": 3.0, "reconstruction": 5.0}
    model = make_model((True, True), **{f"losses__{name}": w for name, w in weights.items()})
    timelines = users(*EDGES)
    inputs = step(timelines)
    terms = model.loss_terms(model.rows(inputs.rows), inputs, training=False)
    ctr, label = tf.sigmoid(model(inputs)).numpy(), timelines.label
    click = -np.mean(label * np.log(ctr) + (1 - label) * np.log(1 - ctr))
    auxiliary = sum(w * terms[name] for name, w in weights.items()) + terms["club_fit"]
    assert float(model.compute_loss(inputs)) == pytest.approx(float(click + auxiliary), 1e-5)
    assert isinstance(model, tfrs.Model)
    assert isinstance(model.click_task, tfrs.tasks.Ranking)


def test_a_step_lowers_the_loss_and_touches_only_its_batchs_rows():
    model, inputs = make_model(training__dropout=0), step(users((2, 2), (3, 1)))
    before = model.rows(tf.range(ROWS)).numpy()
    losses = [float(model.train_step(inputs)["click"]) for _ in range(5)]
    assert losses[-1] < losses[0]
    changed = np.flatnonzero((model.rows(tf.range(ROWS)).numpy() != before).any(axis=1))
    assert set() < set(changed) <= set(inputs.rows.numpy()) < set(range(ROWS))
