"""The service under open-loop load: steady, during a publish and overloaded, or for ten minutes."""

import multiprocessing
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from a2dcdr.cli.output import print_table
from a2dcdr.serving.messages import PREDICT, PredictRequest, PredictResponse
from a2dcdr.serving.tensors import fill
from benchmarks import large_root
from benchmarks.runs import arguments
from benchmarks.service import requests, serving

_RATE = 400
_CONNECTIONS = 16


def main() -> None:
    options = arguments(__doc__, data=False, flags=["--soak"])
    root, soak = large_root.build(options.work / "large", {}), options.soak
    with tempfile.TemporaryDirectory() as name:
        copy = shutil.copytree(root, Path(name, "root"))
        with serving(copy) as server:
            drive = partial(_drive, _calls(server.address), _messages(soak))
            print_table(_soak(drive, server.pid) if soak else _phases(drive, copy))


def _phases(drive: Callable[[float, float], dict[str, Any]], root: Path) -> list[dict[str, Any]]:
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(2)
    publisher = context.Process(target=_publish, args=(root, barrier))
    publisher.start()
    barrier.wait()
    table = [{"phase": "steady", **drive(_RATE, 20)}]
    barrier.wait()
    table.append({"phase": "publishing", **drive(_RATE, 10)})
    barrier.wait()
    publisher.join()
    table.append({"phase": "finding capacity", **drive(2 * _RATE + _RATE // 2, 5)})
    table.append({"phase": "three times that", **drive(3 * table[-1]["answered/s"], 10)})
    return [*table, {"phase": "straight after", **drive(_RATE, 10)}]


def _soak(drive: Callable[[float, float], dict[str, Any]], pid: int) -> list[dict[str, Any]]:
    def megabytes() -> int:
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        reports = (Path(f"/proc/{worker}/status").read_text() for worker in workers)
        return sum(int(report.split("RssAnon:")[1].split()[0]) for report in reports) >> 10

    return [{"minute": n, **drive(_RATE / 4, 60), "workers' MB": megabytes()} for n in range(1, 11)]


def _publish(root: Path, barrier: Barrier) -> None:
    files = large_root.next_version(root, np.arange(0, large_root.ITEMS, 100), root.parent / "next")
    barrier.wait()
    barrier.wait()
    os.nice(19)  # It stands for another machine, and would otherwise take a third of this one.
    large_root.publish(root, files)
    barrier.wait()


def _calls(address: str) -> list[Any]:
    options = [("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.insecure_channel(address, options) for _ in range(_CONNECTIONS)]
    for channel in channels:
        grpc.channel_ready_future(channel).result()
    return [channel.unary_unary(PREDICT, None, PredictResponse.FromString) for channel in channels]


def _messages(varied_sizes: bool) -> list[bytes]:
    messages = []
    for number, inputs in enumerate(islice(requests(1000), 2000)):
        inputs["item_id"][0] = inputs["item_id"][0][: 1 + number % 1000 if varied_sizes else None]
        request = PredictRequest(model_spec={"name": "a2dcdr"})
        for name, values in inputs.items():
            fill(request.inputs.add(key=name).value, np.array(values, bytes).astype(object))
        messages.append(request.SerializeToString())
    return messages


def _drive(calls: list[Any], messages: list[bytes], rate: float, seconds: float) -> dict[str, Any]:
    """Arrivals are a Poisson process, and a call is timed from when it was due."""
    gaps = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds))
    start, ends, running = time.perf_counter(), [], {}

    def ended(due: float, call: Any) -> None:
        version = call.result().model_spec.version.value if call.code().name == "OK" else 0
        ends.append((call.code().name, version, 1000 * (time.perf_counter() - due)))
        del running[due]

    for due, call, message in zip((start + gaps.cumsum()).tolist(), cycle(calls), cycle(messages)):
        time.sleep(max(0, due - time.perf_counter()))
        running[due] = future = call.future(message, 10)  # Dropping a call would cancel it.
        future.add_done_callback(partial(ended, due))
    while running:
        time.sleep(0.01)
    elapsed, codes = time.perf_counter() - start, Counter(code for code, _, _ in ends)
    answered, refused = ([t for code, _, t in ends if (code == "OK") == ok] for ok in (True, False))
    return {
        "sent/s": round(len(ends) / elapsed),
        "answered/s": round(codes.pop("OK") / elapsed),
        "p50 ms": float(np.median(answered)),
        "p99 ms": float(np.percentile(answered, 99)),
        "versions": " ".join(map(str, sorted({version for _, version, _ in ends} - {0}))),
        "failures": " ".join(f"{code} {count}" for code, count in codes.items()),
        "their p50 ms": float(np.median(refused)) if refused else None,
    }


if __name__ == "__main__":
    main()
