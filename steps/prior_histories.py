"""What users did before the evaluated logs begin, which the service would know from the root."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.ragged import begins_run, codes
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.steps.contestants import Contestant
from a2dcdr.steps.earlier_events import stored_events

logger = logging.getLogger(__name__)

_BYTES_AT_ONCE = 16 << 20


class PriorHistories:
    """From `until` on, the logs are the whole truth. Scores are wanted from `needed_at` on."""

    def __init__(self, models: Sequence[Contestant], until: int, needed_at: int) -> None:
        wanted = set().union(*(model.features for model in models))
        able = [model for model in models if wanted <= set(model.features)]
        self._source = max(able or models, key=lambda model: model.settings.model.history_limit)
        self._until, self._lineage = until, _lineage(self._source, until, needed_at)
        if self._lineage and not able:
            logger.warning(
                "Neither root stores all of both models' features, so histories come from the "
                "logs alone. Include the earlier days."
            )
            self._lineage = set()

    def joined(self, events: pa.Table) -> Iterator[list[pa.Table]]:
        """Gives some users' events at a time, with their earlier ones, which may be far more."""
        if not self._lineage:
            yield [events]
            return
        events = events.sort_by([("user_hash", "ascending"), ("user_id", "ascending")])
        firsts = np.flatnonzero(begins_run(codes(events["user_id"])))
        users, bounds = events.select(["user_id", "user_hash"]).take(firsts), [*firsts, len(events)]
        found: list[bytes] = []
        size = 0
        with closing(self._source.root.histories) as histories:
            for end, user in enumerate(users["user_id"].cast(pa.binary()).to_pylist(), 1):
                found.append(histories.read_in(self._lineage, user))
                size += len(found[-1])
                if size > _BYTES_AT_ONCE or end == len(users):
                    start = end - len(found)
                    own = events[bounds[start] : bounds[end]]
                    yield [own, self._earlier(users[start:end], found, own)]
                    found, size = [], 0

    def _earlier(self, users: pa.Table, found: list[bytes], own: pa.Table) -> pa.Table:
        stored = users.append_column("history", pa.array(found, pa.large_binary()))
        events = stored_events(stored.filter(list(map(bool, found))), own, self._source.features)
        return events.filter(pc.less(events["timestamp"], self._until))


def _lineage(model: Contestant, until: int, needed_at: int) -> set[int]:
    """The versions whose histories to read, or none if they hold nothing from before the logs.

    A version stores enough for the events from its held-out ones on, so the newest such is best.
    """
    manifest = model.root.manifest()
    trusted = manifest.lineage(manifest.serving) | manifest.lineage(model.number)
    ledgers = {n: Ledger.of(model.root.version(n)) for n in manifest.available if n in trusted}
    enough = (number for number, ledger in ledgers.items() if ledger.eval_since <= needed_at)
    best = max(enough, default=min(ledgers))
    return manifest.lineage(best) if ledgers[best].first_event < until else set()
