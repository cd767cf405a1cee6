"""Seconds for every command and public call, on a log like the demo's and ten times that."""

import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.compute as pc
from pyarrow import csv

import a2dcdr
from a2dcdr.cli.output import print_table
from benchmarks.runs import EVER, arguments, split_off_last_day, timed
from benchmarks.service import serving

_USERS = (2_000, 20_000)
_FEATURES = {"item_features": "topic,price", "context_features": "device"}
_USER = "--user u1 --domain product"


def main() -> None:
    arguments(__doc__, data=False)
    for name in a2dcdr.__all__:  # Importing is paid once, and the commands' times show it.
        getattr(a2dcdr, name)
    columns = {}
    for users in _USERS:
        with tempfile.TemporaryDirectory() as scratch:
            times = Times()
            _commands(Path(scratch), users, times)
            _calls(Path(scratch), times)
        columns[f"{users:,} users"] = times.seconds
    print_table([{"": row} | {n: columns[n][row] for n in columns} for row in times.seconds])


class Times:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - start

    def command(self, name: str, rest: str = "") -> None:
        line = [sys.executable, "-m", "a2dcdr", *name.partition(",")[0].split(), *shlex.split(rest)]
        self.seconds[name] = timed(line)["seconds"]


def _commands(folder: Path, users: int, times: Times) -> None:
    log, root = folder / "log.csv", f"--root {folder}/root"
    features = " ".join(f"--set {name}={value}" for name, value in _FEATURES.items())
    times.command("--help")
    times.command("simulate", f"{log} --users {users} --days 8 --seed 91")
    day = split_off_last_day(log)
    times.command("inspect", f"{log}")
    times.command("run", f"{log} --root {folder}/pipeline {features}")
    times.command("run, next day", f"{day} --root {folder}/pipeline {features}")
    times.command("fit", f"{log} {root} {features}")
    times.command("evaluate, next day", f"{day} {root}")
    times.command("fit, next day", f"{day} {root} {features}")
    times.command("fit, nothing new", f"{day} {root} {features}")
    times.command("evaluate", f"{log} {root} --since {EVER}")
    times.command("rank, with --root", f"{root} {_USER} p1 p2")
    start = time.perf_counter()
    with serving(folder / "root") as server:
        times.seconds["serve, until ready"] = time.perf_counter() - start
        times.command("rank", f"--server {server.address} {_USER} p1 p2")
        times.command("recommend", f"--server {server.address} {_USER}")
    for name in ("status", "rollback", "promote", "sync"):
        times.command(name, root)
    times.command("forget", f"u2 {root}")
    times.command("export bundle", f"{root} --out {folder}/bundle")
    times.command("export airflow", f"{log} {root} --out {folder}/dag.py")
    times.command("export kubeflow", f"{log} {root} --pvc {folder}=logs --out {folder}/daily.yaml")


def _calls(folder: Path, times: Times) -> None:
    """Those whose command does not already show their time."""
    log, root = folder / "log.csv", folder / "root"
    items = [f"p{number}" for number in range(1000)]
    with times.of("evaluate()"):
        a2dcdr.evaluate(log, root, EVER)
    with times.of("Ranker()"):
        ranker = a2dcdr.Ranker(root)
    with ranker, serving(root) as server, a2dcdr.Client(server.address) as client:
        for model in (ranker, client):
            name = type(model).__name__
            model.recommend("u1", "product")
            for method in ("rank", "explain", "recommend"):
                with times.of(f"{name}.{method}, 100 calls"):
                    for user in range(100):
                        wanted = 10 if method == "recommend" else items
                        getattr(model, method)(f"u{user}", "product", wanted)
    events = csv.read_csv(log)
    clicks = events.filter(pc.equal(events["label"], 1))
    tables = {
        name: clicks.filter(pc.equal(clicks["domain"], name)) for name in ("video", "product")
    }
    with times.of("GraphRecommender.fit"):
        graph = a2dcdr.GraphRecommender().fit(tables)
    with times.of("GraphRecommender.recommend, 100 calls"):
        for user in range(100):
            graph.recommend(f"u{user}", "product")


if __name__ == "__main__":
    main()
