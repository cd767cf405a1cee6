"""Timelines to predictions.

Predictions are a table with each scored event's `domain`, `label`, `weight` and `ctr`.

A positive in a domain without skips is ranked among 999 other items drawn evenly from the
catalogue, so it also has its `rank`, the `popularity_rank` that counting events would give it, and
as `negative_ctr` the score of one of those items. These three are NaN for other events.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EVENT_COLUMNS
from a2dcdr.data_tools.timelines import domain_numbers, flatten, is_weighted
from a2dcdr.embedding_store.table import Table
from a2dcdr.evaluation.metrics import ranks
from a2dcdr.model.batches import Batch, KeyedTimelines, make_batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.features import text_columns
from a2dcdr.model.items import items_of, with_known_features
from a2dcdr.model.row_index import RowIndex
from a2dcdr.model.version import Version

NEGATIVES = 999
SAMPLED_COLUMNS = ("negative_ctr", "rank", "popularity_rank")
_BATCH_EVENTS = 2048


class Scorer:
    """Scores keyed timelines with a model in training or an exported one.

    The negatives depend on the timelines and `items` alone, so two models can be compared in pairs.
    """

    def __init__(
        self,
        description: ModelDescription,
        index: RowIndex,
        counts: Table,
        items: Table,
        predict: Callable[[Array, Batch], dict[str, Array]],
    ) -> None:
        self._schema = description.events
        self._history_limit = description.settings.model.history_limit
        self._index, self._counts, self._items, self._predict = index, counts, items, predict
        self._pools = {domain: items_of(items, domain) for domain in self._schema.without_skips}

    def score(self, timelines: KeyedTimelines) -> pa.Table:
        keys = with_known_features(self._items, self._schema, timelines.keys, timelines.domain)
        timelines, random = replace(timelines, keys=keys), np.random.default_rng(0)
        batches = [self._score_batch(group, random) for group in timelines.groups(_BATCH_EVENTS)]
        return pa.table(
            {
                "domain": pa.array(self._schema.domain_names).take(
                    timelines.domain[timelines.scored]
                ),
                "label": timelines.label[timelines.scored],
                "weight": timelines.weight[timelines.scored],
                **{
                    name: np.concatenate([np.zeros(0, np.float32), *(b[name] for b in batches)])
                    for name in ("ctr", *SAMPLED_COLUMNS)
                },
            }
        )

    def _score_batch(
        self, timelines: KeyedTimelines, random: np.random.Generator
    ) -> dict[str, Array]:
        # One more is drawn than is needed, so that each event can leave out its own item.
        count = NEGATIVES + 1 if self._pools else 0
        negatives = np.zeros(
            (len(self._schema.domains), count, len(self._schema.item_fields)), np.int32
        )
        drawn = {}
        for domain, pool in self._pools.items():
            drawn[domain] = pool[random.choice(len(pool), min(count, len(pool)), replace=False)]
            negatives[domain, : len(drawn[domain])] = self._index.positions(drawn[domain], domain)
        positions = self._index.positions(timelines.keys, timelines.domain)
        outputs = self._predict(*make_batch(timelines, positions, negatives, self._history_limit))
        logits = outputs["logits"]
        columns = {name: np.full(len(logits), np.nan, np.float32) for name in SAMPLED_COLUMNS}
        for domain, items in drawn.items():
            mine = ((timelines.domain == domain) & (timelines.label == 1))[timelines.scored]
            events = np.flatnonzero(timelines.scored)[mine]
            left_out = timelines.keys[events, :1] == items[:, 0]
            left_out[:, NEGATIVES:] |= ~left_out.any(axis=1, keepdims=True)
            others = np.where(left_out, np.nan, outputs["negative_logits"][mine, : len(items)])
            popularity = self._counts.get("count", items[:, 0]).astype(np.float32)
            rank_random, popularity_random = random.spawn(2)  # Ties must not shift later draws.
            columns["rank"][mine] = ranks(logits[mine], others, rank_random)
            columns["popularity_rank"][mine] = ranks(
                self._counts.get("count", timelines.keys[events, 0]).astype(np.float32),
                np.where(left_out, np.nan, popularity),
                popularity_random,
            )
            pick = random.integers(0, len(items), len(events))
            pick = (pick + left_out[np.arange(len(events)), pick]) % len(items)
            columns["negative_ctr"][mine] = _sigmoid(others[np.arange(len(events)), pick])
        return {"ctr": _sigmoid(logits), **columns}


class VersionScorer:
    """Scores timelines of logged events with an exported version, and keeps the events' columns."""

    def __init__(self, version: Version, items: Table | None = None) -> None:
        self._version = version
        self._scorer = Scorer(
            version.description,
            version.index,
            version.tables.counts,
            items or version.items,
            version.predict,
        )

    def score(self, timelines: pa.RecordBatch) -> pa.Table:
        events, keyed = self._keyed(timelines)
        scores = self._scorer.score(keyed)
        predictions = events.select(EVENT_COLUMNS).filter(keyed.scored)
        for name in ("ctr", "weight", *SAMPLED_COLUMNS):
            predictions = predictions.append_column(name, scores[name])
        return predictions

    def explain(self, timelines: pa.RecordBatch) -> dict[str, Array]:
        """Each scored event's TAFC terms, and its user's representations and history lengths."""
        version, keyed = self._version, self._keyed(timelines)[1]
        schema, limit = version.schema, version.description.settings.model.history_limit
        keys = with_known_features(version.items, schema, keyed.keys, keyed.domain)
        any_row = np.zeros((len(schema.domains), 1, len(schema.item_fields)), np.int32)
        positions = version.index.positions(keys, keyed.domain)
        rows, batch = make_batch(replace(keyed, keys=keys), positions, any_row, limit)
        lengths = (batch.end - batch.start).reshape(len(schema.domains), -1)
        return version.predict(rows, batch, ("contributions", "representations")) | {
            "domain": keyed.domain[keyed.scored],
            "history_length": lengths[:, batch.slot].T,
        }

    def _keyed(self, timelines: pa.RecordBatch) -> tuple[pa.Table, KeyedTimelines]:
        events, offsets = flatten(timelines)
        schema = self._version.schema
        numbers = ["timestamp", "label", "scored", *["weight"] * is_weighted(events)]
        features = {
            "keys": self._version.keys(text_columns(schema, events)),
            "domain": domain_numbers(events["domain"], schema.domain_names),
            **{name: events[name].to_numpy() for name in numbers},
        }
        return events, KeyedTimelines.of(offsets, features)


def _sigmoid(logits: Array) -> Array:
    return (1 / (1 + np.exp(-np.clip(logits, -80, 80)))).astype(np.float32)
