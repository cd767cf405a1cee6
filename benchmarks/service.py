"""Starts `a2dcdr serve`, and makes up requests for a large root."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import OUTSIDE_ENVIRONMENT, large_root


class Running(NamedTuple):
    address: str
    rest: str
    pid: int


@contextmanager
def serving(root: Path, *options: object) -> Iterator[Running]:
    line = [sys.executable, "-m", "a2dcdr", "serve", "--root", root, "--port=0", "--rest-port=0"]
    with subprocess.Popen(
        [*map(str, line), *map(str, options)],
        stderr=subprocess.PIPE,
        text=True,
        env=OUTSIDE_ENVIRONMENT,
    ) as server:
        try:
            assert server.stderr
            address, rest = (server.stderr.readline().split()[-1] for _ in range(2))
            yield Running(address, rest, server.pid)
        finally:
            server.terminate()


def requests(candidates: int, skewed: bool = False) -> Iterator[dict[str, Any]]:
    """Candidates are drawn evenly from all the items, or by Zipf's law with exponent 1."""
    random = np.random.default_rng(0)
    while True:
        if skewed:
            drawn = (large_root.ITEMS ** random.random(3 * candidates)).astype(int)
            numbers = list(dict.fromkeys(drawn.tolist()))[:candidates]
        else:
            numbers = random.integers(large_root.ITEMS, size=candidates).tolist()
        yield {
            "user_id": [f"user{random.integers(large_root.USERS)}"],
            "domain": [large_root.DOMAIN],
            "device": ["phone"],
            "item_id": [[f"item{number}" for number in numbers]],
        }
