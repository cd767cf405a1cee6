"""What publishing costs on a table of random float16 rows of width 128, in files and on Valkey."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.manifest import Entry
from a2dcdr.embedding_store.publisher import new_stamp, publishing
from a2dcdr.embedding_store.root import TABLES, Root, VersionFiles
from a2dcdr.embedding_store.segment import NO_KEYS, write_segment
from a2dcdr.embedding_store.table import Table
from tests import servers

_ROWS, _WIDTH, _DAYS = 5_000_000, 128, 20
_MEMORY_CAP = 1 << 30  # on the publisher's own memory, which the table would not fit in


def main() -> None:
    random, table = np.random.default_rng(0), []
    keys = np.unique(random.integers(-(2**63), 2**63, 2 * _ROWS))
    with tempfile.TemporaryDirectory() as name, servers.Node(Path(name)) as node:
        files = _first_version(Path(name, "ten million"), keys)
        start = time.perf_counter()
        opened = files.table("rows")
        opened.get("values", random.choice(keys, 1000))
        print(
            f"Opening {opened.size:,} rows and reading 1,000: {time.perf_counter() - start:.3f} s"
        )
        start = time.perf_counter()
        for _ in opened.scan("stamp"):
            pass
        print(f"Scanning them, as a run does for expiry: {time.perf_counter() - start:.2f} s")
        Root(name).discard(files.folder.parent)

        keys = keys[::2]
        first = _first_version(Path(name, "first"), keys)
        for url, days in [("files", _DAYS), (node.url, 1)]:
            root, costs = Root(Path(name, url[:5])), []
            for day in range(days + 1):
                changed = np.sort(random.choice(keys, _ROWS // 100, replace=False))
                files = (
                    _next_version(root, Path(name, f"{url[:5]}{day}"), changed) if day else first
                )
                before = node.client.info()
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds = process.submit(_publish, root.path, url, files).result()
                after = node.client.info()
                sent = after["total_net_input_bytes"] - before["total_net_input_bytes"]
                written = root.manifest().versions[-1].tables["written_bytes"]
                costs.append({"seconds": seconds, "bytes": written if url == "files" else sent})
                if url != "files" and not day:
                    used = after["used_memory"] - before["used_memory"]
                    print(f"A row on Valkey: {used / _ROWS:.0f} bytes for {2 * _WIDTH} of payload")
            shares = [100 * cost["bytes"] / costs[0]["bytes"] for cost in costs[1:]]
            table.append(
                {
                    "store": url.partition(":")[0],
                    "full, rows/s": round(_ROWS / costs[0]["seconds"]),
                    "full, MB": costs[0]["bytes"] >> 20,
                    "1% changed, s": costs[1]["seconds"],
                    "% of the bytes": shares[0],
                    f"mean of {_DAYS} days": float(np.mean(shares)) if days > 1 else None,
                    "most": max(shares),
                }
            )
    print_table(table)


def _columns(count: int, stamp: int) -> dict[str, Array]:
    values = np.random.default_rng(stamp).integers(0, 2**14, (count, _WIDTH), np.uint16)
    squares, stamps = np.zeros(count, np.float32), np.full(count, stamp, np.uint32)
    return {"values": values.view(np.float16), "squares": squares, "stamp": stamps}


def _unpublished(root: Root, folder: Path) -> VersionFiles:
    files = root.unpublished(folder)
    for place in (files.folder, files.dense):
        place.mkdir(parents=True)
    files.stamp_file.write_text(str(new_stamp()))
    for name in TABLES[1:]:
        Table.of(NO_KEYS).save(files.segments / name, files.stamp)
    return files


def _first_version(folder: Path, keys: Array) -> VersionFiles:
    files = _unpublished(Root(folder), folder)
    pieces: Iterator[dict[str, Any]] = (
        {"keys": part, "removed": NO_KEYS, **_columns(len(part), files.stamp)}
        for part in np.array_split(keys, 100)
    )
    write_segment(files.segments / "rows", pieces, files.stamp, None, len(keys))
    return files


def _next_version(root: Root, folder: Path, changed: Array) -> VersionFiles:
    files, rows = _unpublished(root, folder), root.version(root.serving()).table("rows")
    rows.updated(changed, **_columns(len(changed), files.stamp)).save(
        files.segments / "rows", files.stamp
    )
    return files


def _publish(path: Path, url: str, files: VersionFiles) -> float:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
    root, start = Root(path), time.perf_counter()
    times = dict.fromkeys(["published", "first_event", "eval_since", "last_event"], "")
    with root.lock(), publishing(root, url) as publisher:
        publisher.publish(files, Entry(version=0, gate={}, metrics={}, **times), [], 0)
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
