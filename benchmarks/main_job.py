"""What a user waits for on KuaiRand: `run`, `fit`, `evaluate`, and a call for 1,000 scores."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.embedding_store.root import Root
from benchmarks import impressions
from benchmarks.runs import arguments, timed, train

A2DCDR = [sys.executable, "-m", "a2dcdr"]
_CALLS = 2000


def main() -> None:
    log, table = arguments(__doc__).data / impressions.LOG, []
    with tempfile.TemporaryDirectory() as scratch:
        for command in ("run", "fit"):
            root = Path(scratch, command)
            cost = train(log, root, impressions.FLAGS, command)
            auc = Root(root).status()["versions"][0]["metrics"]["auc"]
            table.append({"command": command, **cost, "auc": auc})
        table.append({"command": "evaluate", **timed([*A2DCDR, "evaluate", log, "--root", root])})
        print_table(table)
        print_table(_latencies(log, root))


def _latencies(log: Path, root: Path) -> list[dict[str, object]]:
    events, random, table = impressions.read_log(log), np.random.default_rng(0), []
    users = events["user_id"].to_numpy()
    items = events["item_id"].filter(events["domain"].to_numpy() == "short").unique().to_pylist()
    serve = [*A2DCDR, "serve", "--root", root, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            client = a2dcdr.Client(server.stderr.readline().split()[-1])
            for count in (10, 1000):
                times = []
                for user in random.choice(users, _CALLS):
                    candidates = random.choice(items, count, replace=False).tolist()
                    start = time.perf_counter()
                    client.score(user, "short", candidates, context={"tab": 1})
                    times.append(1000 * (time.perf_counter() - start))
                p50, p99 = np.percentile(times, [50, 99]).tolist()
                table.append({"candidates": count, "p50 ms": p50, "p99 ms": p99})
        finally:
            server.terminate()
    return table


if __name__ == "__main__":
    main()
