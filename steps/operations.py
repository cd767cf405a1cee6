"""What an operator does to a root between runs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.copies import discard_copies
from a2dcdr.embedding_store.address import chosen
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.publisher import Publisher
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import StoreError, UserError
from a2dcdr.object_store import is_uri

logger = logging.getLogger(__name__)

OUT_OF_REACH = (
    "your logs; runs will leave out the events that these users had until now",
    "what the weights, rows and counts have learned; to remove that, retrain with --afresh",
    "digests of the ids and events, which the root keeps in order to leave them out",
    "backups and copies, prediction files, and a store's RDB and AOF files",
)
_OUT_OF_REACH_AT_A_URI = (
    "the bucket's old versions of objects, if it keeps any",
    "other machines' mirrors and recorded events until they next read the root, and the logs and "
    "artifacts that they downloaded",
)


def rollback(root: str | Path, store: str | None = None) -> int:
    """Returns to the version that the serving one was trained from, and gives its number.

    The events that only the abandoned version learned are set aside, until a run with `retry`.

    Args:
        store: The URL of a Valkey or Redis server, or "files". Default: the root's own.
    """
    with _changing(root, store) as publisher:
        manifest = publisher.manifest
        parent = manifest.entry(publisher.root.serving()).parent
        if parent is None or parent not in manifest.available:
            raise UserError(f"No version before {manifest.serving} is kept in {root}.")
        publisher.switch(parent)
        return parent


def promote(root: str | Path, version: int | None = None, store: str | None = None) -> int:
    """Makes a kept version the serving one, by default the newest, and gives its number.

    Running servers follow it. `store` is as for `rollback`.
    """
    with _changing(root, store) as publisher:
        number = publisher.manifest.available[-1] if version is None else version
        publisher.switch(number)
        return number


def sync(root: str | Path, store: str | None = None) -> None:
    """Writes everything that the root keeps to its store again, or to another store.

    Recorded events follow the root. If their store is down, it logs a warning, and a later call
    fetches them.

    Args:
        store: The URL of a Valkey or Redis server, or "files". It becomes the root's own.
    """
    with _changing(root, store, repair=True):
        pass


def forget(
    root: str | Path, users: str | Sequence[str], store: str | None = None, shared: bool = False
) -> dict[str, Any]:
    """Erases users' events from the root and its stores, and keeps later runs from taking them in.

    Returns how many `histories` and `events` it erased, and a list of what is `out_of_reach`.
    `store` is as for `rollback`.

    Args:
        shared: Also erase them from a former store that another root may be serving from, as the
            original of a copy does.
    """
    names = sorted({user.strip() for user in ([users] if isinstance(users, str) else users)})
    with _changing(root, store) as publisher:
        place = publisher.root
        Forgotten.of(place).add(names, place)
        spans = (place.span(number).events for number in place.numbered("spans"))
        events = sum(_erase(path, names) for path in spans if path.exists())
        place.discard_artifacts()
        discard_copies("logs")
        for path in place.path.glob("reports/*-bad-rows.csv"):
            path.unlink()
        histories, missed = publisher.forget([name.encode() for name in names], shared)
    beyond = [*missed, *OUT_OF_REACH, *(_OUT_OF_REACH_AT_A_URI if is_uri(root) else ())]
    return {"histories": histories, "events": events, "out_of_reach": beyond}


@contextmanager
def _changing(path: str | Path, store: str | None, repair: bool = False) -> Iterator[Publisher]:
    root = Root(path)
    if not root.manifest().versions:
        root.serving()
    if root.manifest().format == 1:
        from a2dcdr.model.upgrade import upgraded  # Nothing else here needs TensorFlow.

        upgraded(path)
    with root.lock(), closing(Publisher(root, store)) as publisher:
        try:
            publisher.prepare(repair)
        except StoreError as error:
            if repair or chosen(publisher.manifest, store) != publisher.manifest.store:
                raise
            logger.warning("%s", error)  # A store in trouble must not stand in a rollback's way.
        yield publisher


def _erase(path: Path, users: Sequence[str]) -> int:
    wanted, draft = pa.array(users, pa.string()), path.with_suffix(".draft")
    with pq.ParquetFile(path) as file:
        ids = (batch["user_id"] for batch in file.iter_batches(columns=["user_id"]))
        count = sum(pc.is_in(column, wanted).true_count for column in ids)
        if count:
            with pq.ParquetWriter(draft, file.schema_arrow) as writer:
                for batch in file.iter_batches():
                    writer.write_batch(batch.filter(pc.invert(pc.is_in(batch["user_id"], wanted))))
            rename_durably(draft, path)
    return count
