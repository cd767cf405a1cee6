"""The time and memory that `inspect` takes on a large simulated log, and `--help` on nothing."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb

from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.pieces import literal
from benchmarks.runs import arguments, timed

_COMMAND = [sys.executable, "-m", "a2dcdr"]
_FEATURES = ["--item-features", "topic,price", "--context-features", "device"]
_USERS = 360_000


def main() -> None:
    work = arguments(__doc__, data=False).work
    log = work / "reading.csv"
    if not log.exists():
        subprocess.run([*_COMMAND, "simulate", log, "--users", str(_USERS)], check=True)
    rows = [
        {"command": "--help", **min((timed([*_COMMAND, "--help"]) for _ in range(3)), key=_time)},
        {"command": "inspect, CSV", **timed([*_COMMAND, "inspect", log])},
        {"command": "the same, three features", **timed([*_COMMAND, "inspect", log, *_FEATURES])},
        {"command": "inspect, Parquet", **timed([*_COMMAND, "inspect", _as_parquet(log)])},
    ]
    print(f"{os.cpu_count()} cores; the CSV file has {log.stat().st_size / 1e6:,.0f} MB.")
    print_table(rows)


def _time(cost: dict[str, float]) -> float:
    return cost["seconds"]


def _as_parquet(log: Path) -> Path:
    out = log.with_suffix(".parquet")
    if not out.exists():
        duckdb.sql(f"COPY (FROM read_csv({literal(str(log))})) TO {literal(str(out))}")
    return out


if __name__ == "__main__":
    main()
