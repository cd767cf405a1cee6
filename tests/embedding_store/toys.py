"""Versions made without training: each row repeats one number, and the dense model is a file."""

import itertools
import json
import os
import signal
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from a2dcdr.embedding_store import root as root_module
from a2dcdr.embedding_store.address import open_store
from a2dcdr.embedding_store.database import Database
from a2dcdr.embedding_store.histories import Stored, appended, split, time_text
from a2dcdr.embedding_store.manifest import Entry
from a2dcdr.embedding_store.publisher import new_stamp, publishing
from a2dcdr.embedding_store.root import TABLES, Root
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.segment import NO_KEYS
from a2dcdr.embedding_store.table import Table
from a2dcdr.embedding_store.valkey_server import Server

KEYS = np.sort(np.random.default_rng(0).integers(-(2**63), 2**63, 300))
_EVENTS = {"item_features": [], "context_features": [{"name": "device"}]}


def publish(path, url, value, keys=KEYS, removed=NO_KEYS, users=(b"ann",), now=0, switch=True):
    """Sets the rows of `keys`, and the histories of `users`, to `value`."""
    root, stamp = Root(path), new_stamp()
    with root.lock(), publishing(root, url) as publisher, tempfile.TemporaryDirectory() as scratch:
        files, serving = root.unpublished(Path(scratch)), publisher.manifest.serving
        for folder in (files.folder, files.dense):
            folder.mkdir()
        files.stamp_file.write_text(str(stamp))
        files.description.write_text(json.dumps({"events": _EVENTS}))
        (files.dense / "model").write_text(str(value))
        for name in TABLES:
            table = root.version(serving).table(name) if serving else Table.of(NO_KEYS)
            values, stamps = np.full((len(keys), 4), value, "f2"), np.full(len(keys), stamp, "u4")
            table = table.updated(keys, values=values, stamp=stamps).without(removed)
            table.save(files.segments / name, stamp)
        times = dict.fromkeys(["published", "first_event", "eval_since", "last_event"], "")
        entry = Entry(version=0, gate={}, metrics={}, **times)
        histories = [Stored(user, now, b"%d" % value) for user in users]
        return publisher.publish(files, entry, histories, now - 100, switch)


def reader(path, url=None, cache=0):
    return closing(open_store(Root(path), Root(path).manifest(), url, RowCache(cache)))


def record(store, user, time, label=1, seconds=600):
    event = time_text(time), b"video", b"v1", b"%d" % label, b"tv"
    store.record(user, partial(appended, [event], 50), seconds)


def recorded(store, user):
    """Each recorded event's time and label."""
    return [(int(event[0]), int(event[3])) for event in split(store.history(user)[1], 1)]


def rows(store, path, version=None):
    """Each key's number, with -1 for a key that has no row."""
    root = Root(path)
    files = root.version(version or root.serving())
    store.check(files.stamp)
    table = files.table("rows")
    store.warm(table)
    positions, found = table.find(KEYS)
    values = np.full(len(KEYS), -1)
    values[found] = store.rows(table, KEYS[found], positions[found])[:, 0]
    return values.tolist()


def publish_until_killed(steps, *arguments):
    """Dies by SIGKILL just before its `steps`-th sync, transaction, deletion or Valkey command."""
    counter = itertools.count(1)

    def fatal(function):
        def step(*args):
            if next(counter) == steps:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args)

        return step

    root_module.rename_durably = fatal(root_module.rename_durably)
    Root.discard, Server.send = fatal(Root.discard), fatal(Server.send)
    Database.transaction = fatal(Database.transaction)
    publish(*arguments)
