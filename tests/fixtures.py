"""Small logs, settings and readers that tests of several folders share."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from a2dcdr.data_tools.logs import LogFormat, read_events
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.description import ModelDescription
from a2dcdr.settings import Settings

FLAGS = {
    "item_features": "topic,price",
    "context_features": "device",
    "model.width": 16,
    "model.history_limit": 8,
    "training.max_epochs": 3,
}
SETTINGS = Settings.load(None, FLAGS)
SEED_NOISE = 0.01  # How far the held-out AUC of the shared log moves between seeds.


def settings(**flags):
    """The shared settings with changes; `model__width` stands for `model.width`."""
    return Settings.load(None, FLAGS | {k.replace("__", "."): v for k, v in flags.items()})


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    numbers = {"timestamp": int, "label": int, "ctr": float}
    return [{name: numbers.get(name, str)(text) for name, text in row.items()} for row in rows]


def write_rows(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_table(path, **log_format):
    return pa.concat_tables(read_events(path, LogFormat(**log_format)))


def command(*arguments, **options):
    """Runs the real command line, with its own choice of log levels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    line = [sys.executable, "-m", "a2dcdr", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    start = subprocess.Popen if options.pop("background", False) else subprocess.run
    return start(line, env=environment, text=True, **pipes, **options)


def public_data(name):
    path = Path(os.environ.get("A2DCDR_DATA", "/nonexistent"), name)
    if not path.exists():
        pytest.skip(f"Set A2DCDR_DATA to a folder that holds {name}.")
    return path


def learned(root):
    """The events that the serving version and its ancestors trained on, by the domains' counts."""
    from a2dcdr.model.features import blank_events, event_keys  # It loads TensorFlow.

    files = Root(root).version(Root(root).serving())
    schema = ModelDescription.read(files.description).events
    domain_keys = event_keys(schema, blank_events(schema)).numpy()[:, len(schema.item_fields)]
    return int(files.table("counts").get("count", domain_keys).sum())
