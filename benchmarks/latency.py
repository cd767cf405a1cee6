"""One call's time, from a client in another process, on a simulated root of a million rows."""

import http.client
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.embedding_store.table import MAX_SEGMENTS
from benchmarks import impressions, large_root
from benchmarks.runs import arguments, peer
from benchmarks.service import requests, serving
from tests import servers

Call = Callable[[dict[str, Any]], object]
_CALLS = 2000


def main() -> None:
    options, table = arguments(__doc__, data=False, peers=True), []
    root = large_root.build(options.work / "large", {})
    own_domain = large_root.build(options.work / "large-own", impressions.OWN_DOMAIN_BST)

    def measure(
        title: str, call: Call, made: Iterator[dict[str, Any]], count: int = _CALLS
    ) -> None:
        times = []
        for request in islice(made, count):
            start = time.perf_counter()
            call(request)
            times.append(1000 * (time.perf_counter() - start))
        p50, p99 = np.percentile(times, [50, 99]).tolist()
        table.append({"case": title, "first ms": times[0], "p50 ms": p50, "p99 ms": p99})

    with serving(root) as server, a2dcdr.Client(server.address, 60) as client:
        for size, count in [(1000, _CALLS), (10, _CALLS), (10_000, 300)]:
            measure(f"gRPC, {size:,}", client.predict, requests(size), count)
            measure(f"REST, {size:,}", _rest(server.rest), requests(size), count)
        measure("record", _record(client), requests(1))
        measure(
            "recommend", lambda r: client.recommend(*r["user_id"], *r["domain"]), requests(1), 200
        )
    with serving(own_domain) as server, a2dcdr.Client(server.address) as client:
        measure("gRPC, own-domain BST", client.predict, requests(1000))
    with a2dcdr.Ranker(root) as ranker:
        measure("Ranker", ranker.predict, requests(1000))

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        scratch = Path(name)
        copy = shutil.copytree(root, scratch / "root")
        node = stack.enter_context(servers.Node(scratch))
        for title, url in [
            ("Valkey", node.url),
            ("cluster", stack.enter_context(servers.cluster(scratch))[0].url),
        ]:
            a2dcdr.sync(copy, url)
            for case, skewed, cache in [("skewed", True, 256), ("no cache", False, 0)]:
                with (
                    serving(copy, "--cache-mb", cache) as server,
                    a2dcdr.Client(server.address) as client,
                ):
                    measure(f"gRPC, {title}, {case}", client.predict, requests(1000, skewed))
        a2dcdr.sync(copy, "files")
        for day in range(1, MAX_SEGMENTS):
            changed = np.arange(day, large_root.ITEMS, 100)
            large_root.publish(copy, large_root.next_version(copy, changed, scratch / f"day{day}"))
        with serving(copy) as server, a2dcdr.Client(server.address) as client:
            measure(f"gRPC, {MAX_SEGMENTS} segments", client.predict, requests(1000))

        a2dcdr.simulate(scratch / "long.csv", users=100, days=4, events_per_day=100)
        line = [scratch / "long.csv", "--eval-since=2025-01-04", "--item-features=topic,price"]
        line += ["--context-features=device", "--numeric-features=price", "--width=128"]
        for history in (50, 100):
            out = scratch / f"{history}.npz"
            times = peer(options.peers, "deepctr_latency", out, *line, "--history", history)
            p50 = float(np.median(times["milliseconds"]))
            table.append({"case": f"DeepCTR, {history} events in all", "p50 ms": p50})
    print_table(table)


def _rest(address: str) -> Call:
    connection = http.client.HTTPConnection(address)

    def call(inputs: dict[str, Any]) -> object:
        connection.request(
            "POST", "/v1/models/a2dcdr:predict", json.dumps({"inputs": inputs}).encode()
        )
        return json.load(connection.getresponse())["outputs"]

    return call


def _record(client: a2dcdr.Client) -> Call:
    def call(request: dict[str, Any]) -> object:
        event = {"user_id": ["recorded " + request["user_id"][0]], "item_id": request["item_id"][0]}
        return client.predict(request | event | {"label": [1]}, "record")

    return call


if __name__ == "__main__":
    main()
