"""Results go to standard output; progress and logs to standard error."""

import json
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from a2dcdr.quiet import quieten_tensorflow


class _CurrentStderr(logging.Handler):
    """Follows `sys.stderr`, which a progress bar replaces in order to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def set_up_logging(verbose: bool) -> None:
    """Must run before TensorFlow or gRPC is imported."""
    handler = _CurrentStderr()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    if verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0")
        return
    quieten_tensorflow()
    os.environ.setdefault("GLOG_minloglevel", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.captureWarnings(True)
    logging.getLogger().setLevel(logging.CRITICAL)
    logging.getLogger("a2dcdr").setLevel(logging.INFO)
    logging.getLogger("grpc").setLevel(logging.ERROR)  # It reports faults in our handlers.
    logging.getLogger("tensorflow").addFilter(lambda _: False)  # It has a handler of its own.
    handler.addFilter(lambda record: record.name.startswith(("a2dcdr", "grpc")))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Prints rows under their keys. Never wraps or cuts a cell, so that ids stay whole."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_metrics(report: Mapping[str, Any]) -> None:
    columns = {name for figures in report["domains"].values() for name in figures}
    overall = {name: value for name, value in report.items() if name in columns}
    parts = [("(all)", overall), *report["domains"].items()]
    print_table([{"domain": name, **figures} for name, figures in parts])
    print("gauc is the mean of users' AUCs, weighted by impressions, over users with both classes.")


def printable(text: str) -> str:
    """Keeps a log's text from moving the cursor or recolouring the terminal."""
    return text if text.isprintable() else repr(text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, list) and value and all(isinstance(end, float) for end in value):
        return " to ".join(map(_cell, value))
    return printable("-" if value is None else str(value))
