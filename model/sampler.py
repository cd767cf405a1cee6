"""The random choices of a training step: negatives, hidden ids, and the positions to regularise."""

from dataclasses import replace

import numpy as np

from a2dcdr.data_tools.ragged import Array, to_offsets
from a2dcdr.model.batches import KeyedTimelines, make_batch
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.items import with_known_features
from a2dcdr.model.objective import Step
from a2dcdr.model.working_set import WorkingSet

_MAX_PROBES = 64
_POPULARITY_POWER = 0.75
# Being chosen from a whole catalogue says more about an item than a click or a skip does. Such rows
# learn this many times as fast, and count as this many times less rare.
_CHOICE_EVIDENCE = 5.0


class Sampler:
    def __init__(self, description: ModelDescription, working: WorkingSet) -> None:
        schema, training = description.events, description.settings.training
        self._history_limit = description.settings.model.history_limit
        items, counts = working.tables.items, working.tables.counts
        self._schema, self._index, self._items = schema, working.index, items
        self._mean_weight = working.mean_weight
        any_skips = any(domain.has_skips for domain in schema.domains)
        self._evidence = np.full(
            len(working.keys), 1 if any_skips else _CHOICE_EVIDENCE, np.float32
        )
        self._shape = (
            len(schema.domains),
            training.negatives if schema.without_skips else 0,
            len(schema.item_fields),
        )
        self._pools: dict[int, tuple[Array, Array, Array]] = {}
        self._log_catalogue = np.zeros(len(schema.domains), np.float32)
        for domain in schema.without_skips:
            keys = self._trained_items(working.scored_keys, domain)
            pool = working.index.positions(keys, domain)
            chance = np.maximum(counts.get("count", keys[:, 0]), 1) ** _POPULARITY_POWER
            chance /= chance.sum()
            oversampling = np.log(chance * training.negatives * len(pool))
            self._pools[domain] = (pool, np.cumsum(chance), oversampling)
            self._log_catalogue[domain] = np.log(len(pool))
            self._evidence[pool[:, 0]] = _CHOICE_EVIDENCE
        seen = counts.get("count", working.keys) * self._evidence + training.rare_count
        self._hiding = training.rare_count / np.maximum(seen, 1e-9)

    def step(self, timelines: KeyedTimelines, random: np.random.Generator) -> Step:
        negatives = np.zeros(self._shape, np.int32)
        oversampling = np.zeros(self._shape[:2], np.float32)
        for domain, (pool, cumulative, correction) in self._pools.items():
            drawn = np.searchsorted(cumulative[:-1], random.random(self._shape[1]))
            negatives[domain] = self._hide_rare(pool[drawn], domain, random)
            oversampling[domain] = correction[drawn]
        keys = with_known_features(self._items, self._schema, timelines.keys, timelines.domain)
        timelines = replace(timelines, keys=keys)
        positions = self._index.positions(keys, timelines.domain)
        positions = self._hide_rare(positions, timelines.domain, random)
        rows, batch = make_batch(timelines, positions, negatives, self._history_limit)
        # Positions of one user are not independent samples, so each timeline gives only its last.
        last = to_offsets(timelines.scored)[timelines.offsets[1 : _MAX_PROBES + 1]] - 1
        weights = timelines.weight[timelines.scored] / np.float32(self._mean_weight)
        evidence, probes = self._evidence[rows], batch.slot[last]
        return Step(rows, evidence, batch, weights, oversampling, self._log_catalogue, probes)

    def _trained_items(self, keys: Array, domain: int) -> Array:
        """Items that only held-out events have are not training's to know about."""
        positions, found = self._items.find(keys)
        found &= self._items.take("domain", positions) == domain
        if not found.any():
            return self._index.fallback_keys[domain, None, : self._shape[2]]
        return np.column_stack([keys[found], self._items.take("features", positions[found])])

    def _hide_rare(
        self, positions: Array, domain: Array | int, random: np.random.Generator
    ) -> Array:
        """Swaps rows for their fallbacks, rare rows most often.

        This keeps rare rows from being memorised, and trains the fallbacks on values most like the
        unknown ones that they will stand in for.
        """
        hidden = random.random(positions.shape) < self._hiding[positions]
        fallbacks = self._index.fallbacks[domain, : positions.shape[1]]
        return np.where(hidden, fallbacks, positions).astype(np.int32)
