"""A simulated root of serving size: a small trained model, with a million made-up items added."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import a2dcdr
from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.publisher import new_stamp, publishing
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.export import export
from a2dcdr.model.items import with_catalogue
from a2dcdr.model.tables import Tables
from a2dcdr.model.trainer import load_network

ITEMS = 1_000_000
USERS = 2000
DOMAIN = "product"
FLAGS = {
    "item_features": "topic,price",
    "context_features": "device",
    "model.width": 128,
    "training.max_epochs": 2,
}
_HISTORY = 50
_START = 1_735_689_600_000


def build(folder: Path, flags: dict[str, object]) -> Path:
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        a2dcdr.simulate(draft / "log.csv")
        a2dcdr.fit(draft / "log.csv", draft, a2dcdr.Settings.load(None, FLAGS | flags))
        with tempfile.TemporaryDirectory() as scratch:
            publish(draft, next_version(draft, np.arange(ITEMS), Path(scratch)))
        draft.rename(folder)
    return folder


def next_version(path: Path, items: Array, scratch: Path) -> VersionFiles:
    """The serving version, with new random rows for the items of those numbers."""
    root, stamp, random = Root(path), new_stamp(), np.random.default_rng(0)
    parent, files = root.version(root.serving()), root.unpublished(scratch)
    description, tables = ModelDescription.read(parent.description), Tables.of(parent)
    shutil.copytree(parent.folder, files.folder)
    files.stamp_file.write_text(str(stamp))
    export(load_network(parent), description, stamp, files.dense)
    names = ["item_id", "topic", "price"]
    catalogue = dict(zip(names, zip(*map(_item, items.tolist()), strict=True), strict=True))
    catalogue |= {"domain": [DOMAIN] * len(items), "@as_of": np.full(len(items), _START)}
    listed = with_catalogue(tables.items, description.events, pa.table(catalogue))
    keys = listed.segments[0].keys
    values = 0.1 * random.standard_normal((len(keys), description.settings.model.width), np.float32)
    rows = tables.rows.updated(
        keys,
        values=values.astype(description.row_type),
        squares=np.zeros(len(keys), np.float32),
        stamp=np.full(len(keys), stamp, np.uint32),
    )
    replace(tables, rows=rows, items=listed).save(files)
    return files


def publish(path: Path, files: VersionFiles) -> None:
    root = Root(path)
    with root.lock(), publishing(root) as publisher:
        entry = publisher.manifest.entry(root.serving()).model_copy(update={"span": None})
        publisher.publish(files, entry, _histories(), 0)


def _item(number: int) -> tuple[str, str, str]:
    return f"item{number}", f"topic{number % 20}", str(number % 997 / 10)


def _histories() -> Iterator[histories.Stored]:
    random = np.random.default_rng(0)
    for user in range(USERS):
        events = []
        for place, number in enumerate(random.integers(ITEMS, size=2 * _HISTORY).tolist()):
            item, topic, price = _item(number)
            domain, item = (DOMAIN, item) if place % 2 else ("video", f"v{number % 500}")
            texts = (domain, item, str(number % 2), topic, price, "phone")
            events.append((histories.time_text(_START + 60_000 * place), *map(str.encode, texts)))
        yield histories.Stored(b"user%d" % user, _START, histories.join(events))
