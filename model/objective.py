"""The whole model with its objective (equation 12), for both domains at once."""

from itertools import permutations
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from a2dcdr.data_tools.ragged import Array
from a2dcdr.model.batches import Batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.embedding_rows import EmbeddingRows, RowGradient
from a2dcdr.model.losses import CLUB, DCMMD, Reconstructor
from a2dcdr.model.network import ClickNetwork, Pass
from a2dcdr.model.signatures import batch_inputs
from a2dcdr.model.spike_damper import SpikeDamper
from a2dcdr.model.strategy import replica_number

_ANCHOR_WEIGHT = 0.01
_WARM_UP_STEPS = 100
_STEADY_STEPS = 1000  # After these, the dense learning rate falls as one over the square root.
_DAILY_ROW_PACE = 0.5  # One day's events, taken alone, are easier to memorise.
_SLOWEST_PACE = 0.1  # A model that is continued for years must still be able to change.


class Step(NamedTuple):
    """One step's input."""

    rows: Array  # [rows], the positions of the batch's rows in the working set
    evidence: Array  # [rows], scales each row's learning rate
    batch: Batch
    weights: Array  # [scored], with a mean of 1 over the run
    oversampling: Array  # [domains, negatives], log of expected draws times the catalogue's size
    log_catalogue: Array  # [domains], log of the catalogue's size
    probes: Array  # [users], one slot for each, for the auxiliary losses


def step_spec(description: ModelDescription) -> Step:
    domains = len(description.events.domains)
    return Step(
        rows=tf.TensorSpec([None], tf.int32),
        evidence=tf.TensorSpec([None]),
        batch=Batch(
            **{name: tf.TensorSpec(*spec) for name, spec in batch_inputs(description).items()}
        ),
        weights=tf.TensorSpec([None]),
        oversampling=tf.TensorSpec([domains, None]),
        log_catalogue=tf.TensorSpec([domains]),
        probes=tf.TensorSpec([None], tf.int32),
    )


class A2DCDR(tfrs.Model):
    """The served `network`, the embedding `rows`, and the networks that exist for training only."""

    def __init__(self, description: ModelDescription, rows: EmbeddingRows, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.description = description
        settings, domains = description.settings, range(len(description.events.domains))
        self.network = ClickNetwork(description, name="network")
        self.rows = rows
        # Rows are averaged over one run's steps, but the optimizer counts its ancestors' too.
        self.earlier_steps = self.add_weight(
            "earlier_steps", initializer="zeros", trainable=False, dtype=tf.int64
        )
        self.spikes = SpikeDamper(name="spikes")
        each = keras.losses.Reduction.SUM
        self.click_task = tfrs.tasks.Ranking(
            keras.losses.BinaryCrossentropy(from_logits=True, reduction=each)
        )
        self.choice_task = tfrs.tasks.Ranking(
            keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction=each)
        )
        self.alignments = [DCMMD(name=f"dc_mmd_{a}_{b}") for a, b in permutations(domains, 2)]
        self.clubs = [CLUB(name=f"club_{domain}") for domain in domains]
        self.reconstructors = [Reconstructor(name=f"reconstructor_{domain}") for domain in domains]
        self.compile(optimizer=keras.optimizers.legacy.Adam(settings.training.learning_rate))
        _ = self.optimizer.iterations  # Made on first use, which fails inside a mirrored step.

    def own_steps(self) -> tf.Tensor:
        return tf.cast(self.optimizer.iterations - self.earlier_steps, tf.float32)

    def call(self, step: Step, training: bool = False) -> tf.Tensor:
        """The logit of each scored event."""
        return self._forward(self.rows(step.rows), step, training).logits

    def _forward(self, rows: tf.Tensor, step: Step, training: bool) -> Pass:
        # Dropout follows from the step's number, so that a resumed run repeats an unbroken one.
        own_seed = self.description.settings.seed + (replica_number() << 32)
        seed = tf.stack([own_seed, self.optimizer.iterations])
        return self.network(rows, step.batch, seed if training else None)

    def compute_loss(self, inputs: Step, training: bool = False) -> tf.Tensor:
        return self.loss_terms(self.rows(inputs.rows), inputs, training)["loss"]

    def train_step(self, step: Step, regularise: float = 1.0) -> dict[str, tf.Tensor]:
        """Takes one step, with the auxiliary losses scaled by `regularise`.

        Under a strategy, `step` is one replica's part, and counts by its share of the events.
        """
        replicas = tf.distribute.get_replica_context()
        own_events = tf.cast(tf.size(step.batch.slot), tf.float32)
        events = replicas.all_reduce(tf.distribute.ReduceOp.SUM, own_events)
        rows = self.rows(step.rows)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            terms = self.loss_terms(rows, step, True, regularise)
        variables = self.trainable_variables
        row_gradient, *gradients = tape.gradient(
            terms["loss"], [rows, *variables], output_gradients=own_events / events
        )

        number = tf.cast(self.optimizer.iterations, tf.float32) + 1
        own_number = self.own_steps() + 1
        warm_up = tf.minimum(1.0, number / _WARM_UP_STEPS)
        rate = self.description.settings.training.learning_rate
        pace = tf.clip_by_value(tf.sqrt(_STEADY_STEPS / number), _SLOWEST_PACE, 1.0) * warm_up
        self.optimizer.learning_rate = rate * pace
        pairs = [pair for pair in zip(gradients, variables, strict=True) if pair[0] is not None]
        served = {variable.ref() for variable in self.network.trainable_variables}
        damping = self.spikes([g for g, variable in pairs if variable.ref() in served])
        self.optimizer.apply_gradients(
            [(damping * g if variable.ref() in served else g, variable) for g, variable in pairs]
        )
        summed = tf.convert_to_tensor(row_gradient) * (events * damping)
        row_pace = warm_up * tf.where(self.earlier_steps > 0, _DAILY_ROW_PACE, 1.0)
        found = RowGradient(step.rows, rows, summed, row_pace * step.evidence)
        replicas.merge_call(self._update_rows, (found, own_number))
        return terms

    def _update_rows(self, strategy: Any, found: RowGradient, number: tf.Tensor) -> None:
        of_each_replica = strategy.experimental_local_results
        self.rows.update(of_each_replica(found), of_each_replica(number)[0])

    def loss_terms(
        self, rows: tf.Tensor, step: Step, training: bool, regularise: float = 1.0
    ) -> dict[str, tf.Tensor]:
        """Each term unweighted, and as `loss` their weighted sum."""
        forward = self._forward(rows, step, training)
        click, anchor = self._click_loss(rows, step, forward)
        terms = {"click": click, "loss": click + _ANCHOR_WEIGHT * anchor}
        if regularise:
            weights = self.description.settings.losses.model_dump() | {"club_fit": 1.0}
            for name, value in self._auxiliary_losses(step, forward).items():
                terms[name] = value
                terms["loss"] += regularise * weights[name] * value
        return terms

    def _click_loss(
        self, rows: tf.Tensor, step: Step, forward: Pass
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Equation 11 for each event; in a domain without skips, a sampled softmax instead.

        A softmax leaves the logits' level free. The second value pins it, so that `ctr` is about a
        half for an average item and never saturates.
        """
        domains = self.description.events.domains
        total, anchor = tf.zeros([]), tf.zeros([])
        if any(domain.has_skips for domain in domains):
            counted = self.network.has_skips(forward.domain) * step.weights
            labels = tf.gather(step.batch.label, forward.event)
            total += self.click_task(labels[:, None], forward.logits[:, None], counted)
        for number in self.description.events.without_skips:
            chosen, negatives = self.network.score_negatives(rows, step.batch, forward, number)
            item = tf.gather(step.batch.fields[:, 0], tf.gather(forward.event, chosen))
            is_answer = tf.equal(item[:, None], step.batch.negatives[number, :, 0])
            negatives += tf.where(is_answer, -1e9, -step.oversampling[number])
            answers = tf.gather(forward.logits, chosen)[:, None] - step.log_catalogue[number]
            weights = tf.gather(step.weights, chosen)
            loss = self.choice_task(
                tf.zeros_like(chosen), tf.concat([answers, negatives], 1), weights
            )
            total += loss
            # An event's loss plus its answer's logit is the log of the mean of exp(logit).
            level = loss + tf.reduce_sum(answers[:, 0] * weights)
            anchor += tf.square(tf.math.divide_no_nan(level, tf.reduce_sum(weights)))
        return total / tf.cast(tf.size(forward.logits), tf.float32), anchor

    def _auxiliary_losses(self, step: Step, forward: Pass) -> dict[str, tf.Tensor]:
        """Takes one position for each user, and leaves out users with no history in a domain."""
        settings, batch = self.description.settings, step.batch
        domains, width = self.network.domains, self.network.width
        states = tf.gather(tf.reshape(forward.states, [domains, 2, -1, width]), step.probes, axis=2)
        pairs = [tf.unstack(domain) for domain in tf.unstack(states)]
        visible = tf.reshape(forward.visible, [domains, -1, tf.shape(batch.history)[2]])
        seen = tf.cast(tf.gather(visible, step.probes, axis=1), tf.float32)
        active = tf.unstack(tf.reduce_max(seen, 2))

        terms = {}
        if settings.losses.alignment and settings.model.cross_domain:
            directions = zip(self.alignments, permutations(range(domains), 2), strict=True)
            terms["alignment"] = tf.add_n(
                [
                    dc_mmd(pairs[source][0], *pairs[target], active[source], active[target])
                    for dc_mmd, (source, target) in directions
                ]
            )
        if settings.losses.disentanglement:
            bounds, fits = zip(
                *(club(*pairs[i], active[i]) for i, club in enumerate(self.clubs)), strict=True
            )
            terms |= {"disentanglement": tf.add_n(bounds), "club_fit": tf.add_n(fits)}
        if settings.losses.reconstruction:
            stretch = tf.gather(batch.history, step.probes // tf.shape(batch.query)[1], axis=1)
            shares = tf.math.divide_no_nan(seen, tf.reduce_sum(seen, 2, keepdims=True))
            inputs = tf.gather(tf.stop_gradient(forward.inputs), stretch)
            pooled = tf.einsum("kst,kstd->ksd", shares, inputs)
            terms["reconstruction"] = tf.add_n(
                [
                    reconstructor(pooled[i], *pairs[i], active[i])
                    for i, reconstructor in enumerate(self.reconstructors)
                ]
            )
        return terms
