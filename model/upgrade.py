"""Migrates a root of format 1 to format 2, in place, with the same weights, rows and histories.

The new files lie beside the old ones until the manifest is replaced, so it can be killed and rerun.
"""

import itertools
import json
import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.data_tools.logs import LogFormat, read_logs
from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.file_store import FileStore
from a2dcdr.embedding_store.ledger import Ledger, LogFile, Period
from a2dcdr.embedding_store.manifest import Entry
from a2dcdr.embedding_store.publisher import new_stamp, sizes
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.errors import StoreError
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.export import export
from a2dcdr.model.items import with_catalogue
from a2dcdr.model.spans import SpanWriter
from a2dcdr.model.tables import Tables
from a2dcdr.model.trainer import load_network
from a2dcdr.times import to_milliseconds, to_moment

logger = logging.getLogger(__name__)

_OLD = "versions-1"


def upgraded(path: str | Path) -> Root:
    """Opens a root, upgrading it first if need be. The caller must not hold its lock."""
    root = Root(path)
    if root.manifest().format == 1:
        try:
            with root.lock(wait=True):
                _upgrade(root)
        except OSError as error:
            raise StoreError(
                f"{path} is in an older format and could not be upgraded: {error}. "
                "Run a2dcdr sync on it once, with write access."
            ) from None
    return root


def _upgrade(root: Root) -> None:
    manifest, old = root.manifest(), root.path / _OLD
    if manifest.format != 1:  # Another process got the lock first.
        return
    logger.info("Upgrading %s to format 2.", root.path)
    if not old.exists():
        (root.path / "versions").rename(old)
    for entry, parent in zip(manifest.versions, [None, *manifest.available], strict=False):
        entry.parent = parent
        with tempfile.TemporaryDirectory() as scratch:
            files, place = root.unpublished(Path(scratch)), root.place(entry.version)
            description = _convert(old / str(entry.version), files, entry, root)
            for name in ("segments", "folder", "dense"):
                root.bring_in(getattr(files, name), getattr(place, name))
        entry.tables = sizes(place)

    features = [feature.name for feature in description.events.features]
    root.histories.add(manifest.available[0], _histories(root.path, features), 0)
    root.histories.show(manifest.lineage(manifest.serving))
    with closing(FileStore(root)) as store:
        store.hold([])
    # They stay until a run brings its own setting.
    manifest.format, manifest.keep = 2, len(manifest.versions)
    manifest.last_span = manifest.available[-1]
    root.commit(manifest)
    root.discard(old)
    for path in root.path.glob("histories.sqlite*"):
        path.unlink()


def _convert(old: Path, files: VersionFiles, entry: Entry, root: Root) -> ModelDescription:
    stored = json.loads((old / "model.json").read_bytes()) | {"format": 2, "row_type": "float32"}
    description, stamp = ModelDescription.model_validate(stored), new_stamp()
    files.folder.mkdir()
    files.stamp_file.write_text(str(stamp))
    files.description.write_bytes(description.model_dump_json(indent=2).encode())
    files.curves.write_text("[]")
    shutil.copyfile(old / "training.npz", files.training_state)
    export(load_network(files), description, stamp, files.dense)

    ledger = json.loads((old / "ledger.json").read_bytes())
    keys, values, counts = (
        np.load(old / f"{name}.npy", "r") for name in ("rows/keys", "rows/values", "counts/values")
    )
    with np.load(files.training_state) as state:
        [squares] = (state[name] for name in state if name.startswith("squares"))
    catalogue = pq.read_table(old / "catalogue.parquet")
    as_of = pa.array(np.full(len(catalogue), ledger["eval_since"] - 1))
    empty, stamps = Tables.empty(description), np.full(len(keys), stamp, np.uint32)
    replace(
        empty,
        rows=empty.rows.updated(keys, values=values, squares=squares, stamp=stamps),
        counts=empty.counts.updated(keys, count=counts[:, 0], last_seen=counts[:, 1]),
        items=with_catalogue(
            empty.items, description.events, catalogue.append_column("@as_of", as_of)
        ),
    ).save(files)

    first, since = ledger["first_event"], ledger["eval_since"]
    periods = [Period(span=None, first_event=first, last_event=since - 1)]
    logs = [LogFile(**log) for log in ledger["logs"]]
    if all(
        Path(g.path).is_file() and LogFile.of(g.path, None, []).content == g.content for g in logs
    ):
        # The events that were held out are still to be learned, and only these files have them.
        entry.span, last = entry.version, to_milliseconds(to_moment(entry.last_event))
        periods.append(Period(span=entry.span, first_event=since, last_event=last))
        as_then = description.settings.model_copy(update={"scientific_ids": True})
        log_format = LogFormat.of(as_then, description.events)
        with SpanWriter(root.span(entry.span), description.events) as span:
            for events in read_logs([log.path for log in logs], log_format):
                span.add(events.filter(pc.greater_equal(events["timestamp"], since)))
    converted = Ledger(
        logs=(), periods=tuple(periods), first_event=first, eval_since=since, held_out_since=since
    )
    files.ledger.write_bytes(converted.model_dump_json(indent=2).encode())
    return description


def _histories(folder: Path, features: list[str]) -> Iterator[histories.Stored]:
    uri = f"{(folder / 'histories.sqlite').resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        rows = database.execute(
            "SELECT user_id, timestamp, domain, item_id, label, features FROM events ORDER BY 1"
        )
        for user_id, group in itertools.groupby(rows, lambda row: row[0]):
            events = sorted(
                (
                    histories.time_text(time),
                    *(str(v).encode() for v in [*values, *map(json.loads(known).get, features)]),
                )
                for _, time, *values, known in group
            )
            yield histories.Stored(user_id.encode(), int(events[-1][0]), histories.join(events))
