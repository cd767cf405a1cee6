"""What users did that the evaluated logs do not hold, but the service would know from the root."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import begins_run, codes
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.steps.contestants import Contestant
from a2dcdr.steps.earlier_events import earlier_events, marked

logger = logging.getLogger(__name__)

_BYTES_AT_ONCE = 16 << 20


class _Source(NamedTuple):
    model: Contestant
    lineage: set[int]

    def read(self, user_id: bytes) -> bytes:
        return self.model.root.histories.read_in(self.lineage, user_id)


class PriorHistories:
    """The stored histories of the models' roots, for scoring the events from `since` on."""

    def __init__(self, models: Sequence[Contestant], since: int) -> None:
        wanted = set().union(*(model.features for model in models))
        sources = {
            (model.root.location, max(lineage)): _Source(model, lineage)
            for model in models
            if wanted <= set(model.features)  # Blanks would handicap the other model.
            for lineage in _lineages(model, since)
        }
        self._sources = list(sources.values())
        if models and not sources:
            logger.warning(
                "Neither root stores all of both models' features, so histories come from the "
                "logs alone. Include the earlier days."
            )

    def joined(self, events: pa.Table) -> Iterator[list[pa.Table]]:
        """Gives some users' events at a time, and their stored ones, which may be far more."""
        if not self._sources:
            yield [marked(events, True)]
            return
        events = events.sort_by([("user_hash", "ascending"), ("user_id", "ascending")])
        firsts = np.flatnonzero(begins_run(codes(events["user_id"])))
        users, bounds = events.select(["user_id", "user_hash"]).take(firsts), [*firsts, len(events)]
        found: list[list[bytes]] = []
        size = 0
        for end, user in enumerate(users["user_id"].cast(pa.binary()).to_pylist(), 1):
            found.append([source.read(user) for source in self._sources])
            size += sum(map(len, found[-1]))
            if size > _BYTES_AT_ONCE or end == len(users):
                start = end - len(found)
                yield self._with(events[bounds[start] : bounds[end]], users[start:end], found)
                found, size = [], 0

    def close(self) -> None:
        for source in self._sources:
            source.model.root.histories.close()

    def _with(self, own: pa.Table, users: pa.Table, found: list[list[bytes]]) -> list[pa.Table]:
        events = own
        for source, histories in zip(self._sources, zip(*found, strict=True), strict=True):
            stored = users.append_column("history", pa.array(histories, pa.large_binary()))
            stored = stored.filter(list(map(bool, histories)))
            if len(stored):
                more = earlier_events(stored, events, source.model.features)
                events = pa.concat_tables([events, more]).combine_chunks()
        return [marked(own, True), marked(events[len(own) :], False)]


def _lineages(model: Contestant, since: int) -> Iterator[set[int]]:
    """A version stores enough for the events from its held-out ones on. Others need older ones."""
    manifest = model.root.manifest()
    trusted = manifest.lineage(manifest.serving) | manifest.lineage(model.number)
    for number in sorted(trusted.intersection(manifest.available), reverse=True):
        yield manifest.lineage(number)
        if Ledger.of(model.root.version(number)).eval_since <= since:
            return
