"""What the peers share: the command line, the log, the split and the output file."""

import argparse
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

DAY_MS = 86_400_000
BUCKETS = 16


@dataclass(frozen=True)
class Log:
    """Impressions in time order, so the training events are the first `train_size`."""

    row: Integers  # 0-based data row in the file
    timestamp: Integers
    label: Floats
    codes: dict[str, Integers]  # ids, domain and features from 0; numeric features as buckets
    numbers: dict[str, Floats]  # numeric features as given, NaN where empty
    item_features: list[str]
    context_features: list[str]
    eval_since: int

    @property
    def train_size(self) -> int:
        """The number of events before the evaluation date."""
        return int(np.searchsorted(self.timestamp, self.eval_since))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Returns the arguments that every peer takes. The default features are KuaiRand's."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("log", type=Path, help="CSV: user_id, item_id, domain, timestamp, label")
    parser.add_argument("--eval-since", type=date.fromisoformat, required=True, help="UTC date")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--item-features", type=_names, default="tag,duration_ms")
    parser.add_argument("--context-features", type=_names, default="tab")
    parser.add_argument(
        "--numeric-features",
        type=_names,
        default="duration_ms",
        help="which of the item and context features are numbers",
    )
    return parser


def read_log(arguments: argparse.Namespace, *, needs_evaluation: bool = True) -> Log:
    """Reads the named columns, and no others. Bucket edges come from the training events."""
    features = [*arguments.item_features, *arguments.context_features]
    categories = ["user_id", "item_id", "domain", *features]
    columns = [*categories, "timestamp", "label"]
    frame = pd.read_csv(arguments.log, usecols=lambda name: name in columns, dtype=str)
    if missing := [name for name in columns if name not in frame]:
        raise SystemExit(f"{arguments.log}: no column named {', '.join(missing)}.")
    frame = frame.astype({"timestamp": "int64", "label": "float64"})
    frame = frame.sort_values("timestamp", kind="stable")

    eval_since = int(datetime.combine(arguments.eval_since, time(), UTC).timestamp()) * 1000
    training = frame["timestamp"].to_numpy() < eval_since
    if not training.any() or (needs_evaluation and training.all()):
        raise SystemExit(
            f"{arguments.log}: expected events before and after {arguments.eval_since}, got "
            f"{training.sum():,} and {(~training).sum():,}. Timestamps are in Unix milliseconds."
        )

    numeric = [name for name in features if name in arguments.numeric_features]
    numbers = {name: frame[name].astype("float64").to_numpy() for name in numeric}
    for name, values in numbers.items():
        edges = np.nanquantile(values[training], np.arange(1, BUCKETS) / BUCKETS)
        frame[name] = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    return Log(
        row=frame.index.to_numpy(),
        timestamp=frame["timestamp"].to_numpy(),
        label=frame["label"].to_numpy(),
        codes={
            name: pd.factorize(frame[name], sort=True, use_na_sentinel=False)[0]
            for name in categories
        },
        numbers=numbers,
        item_features=arguments.item_features,
        context_features=arguments.context_features,
        eval_since=eval_since,
    )


@dataclass(frozen=True)
class Timelines:
    """Events grouped by a key. Those strictly before event `i` are `order[start[i]:stop[i]]`."""

    order: Integers
    start: Integers
    stop: Integers


def timelines(log: Log, *names: str) -> Timelines:
    """Groups events by the named columns. Events with one timestamp do not see each other."""
    key = np.zeros_like(log.row)
    for name in names:
        key = pd.factorize(key * (log.codes[name].max() + 1) + log.codes[name])[0]
    size = len(key)
    position = key * size + np.searchsorted(log.timestamp, log.timestamp)
    order = np.argsort(position, kind="stable")
    ordered = position[order]
    return Timelines(order, ordered.searchsorted(key * size), ordered.searchsorted(position))


def write_scores(
    path: Path, log: Log, ctr: Floats, *, train_seconds: float, impressions_per_second: float
) -> None:
    """Writes the evaluation events' predicted click rates, in the order of the log's rows."""
    row = log.row[log.train_size :]
    order = np.argsort(row)
    np.savez(
        path,
        row=row[order],
        ctr=ctr[order],
        train_seconds=train_seconds,
        impressions_per_second=impressions_per_second,
    )


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]
