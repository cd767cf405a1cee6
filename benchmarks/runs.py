"""Starts our command line and the peers' scripts. Finished runs are kept in the work folder."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from pyarrow import csv

import a2dcdr
from a2dcdr.data_tools.ragged import Array
from a2dcdr.times import DAY
from benchmarks import OUTSIDE_ENVIRONMENT

EVER = "1970-01-01"  # As `since`, it has `evaluate` score the events that were trained on too.


def arguments(
    description: str | None, data: bool = True, peers: bool = False, flags: Sequence[str] = ()
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder of the public data sets")
    if peers:
        parser.add_argument("--peers", type=Path, default=".venv-peers/bin/python")
    parser.add_argument("--work", type=Path, default="build/benchmarks")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    for flag in flags:
        parser.add_argument(flag, action="store_true")
    parsed = parser.parse_args()
    # Runs of other code are not reused.
    folders = [Path(a2dcdr.__file__).parent, Path(__file__).parent]
    source = b"".join(path.read_bytes() for f in folders for path in sorted(f.rglob("*.py")))
    parsed.work /= hashlib.sha256(source).hexdigest()[:12]
    parsed.work.mkdir(parents=True, exist_ok=True)
    return parsed


def timed(line: Sequence[object]) -> dict[str, float]:
    """Runs a command to its end, and gives its `seconds` and peak `gigabytes`."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [str(part) for part in line], stdout=sys.stderr, env=OUTSIDE_ENVIRONMENT
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {process.args}")
    return {"seconds": time.perf_counter() - start, "gigabytes": usage.ru_maxrss / 2**20}


def train(
    log: Path, root: Path, flags: Mapping[str, object], command: str = "fit"
) -> dict[str, float]:
    cost = root / "cost.json"
    if not cost.exists():
        settings = [f"--set={name}={value}" for name, value in flags.items()]
        line = [sys.executable, "-m", "a2dcdr", command, log, "--root", root, *settings]
        cost.write_text(json.dumps(timed(line)))
    return json.loads(cost.read_text())


def split_off_last_day(log: Path) -> Path:
    """Moves a simulated log's last day to a file beside it."""
    events, last = csv.read_csv(log), log.with_name("next.csv")
    midnight = pc.max(events["timestamp"]).as_py() // DAY * DAY
    csv.write_csv(events.filter(pc.less(events["timestamp"], midnight)), log)
    csv.write_csv(events.filter(pc.greater_equal(events["timestamp"], midnight)), last)
    return last


def peer(python: Path, name: str, out: Path, *options: object) -> dict[str, Array]:
    if not out.exists():
        timed([python, Path(__file__).parent / "peers" / f"{name}.py", *options, "--out", out])
    return dict(np.load(out))
