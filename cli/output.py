"""Results go to standard output; progress and logs to standard error."""

import json
import logging
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class _CurrentStderr(logging.Handler):
    """Follows `sys.stderr`, which a progress bar replaces in order to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class _QuietLoader(SourceFileLoader):
    """TensorFlow 2.21's libraries write notices as they load, before they read their log level."""

    _NOTICES = re.compile(rb"^(I\d{4} |WARNING: All log messages before absl).*\n", re.MULTILINE)

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
            os.dup2(held.fileno(), 2)
            try:
                super().exec_module(module)
            finally:
                os.dup2(stderr.fileno(), 2)
                held.seek(0)
                stderr.write(self._NOTICES.sub(b"", held.read()))


def set_up_logging(verbose: bool) -> None:
    """Must run before TensorFlow or gRPC is imported."""
    handler = _CurrentStderr()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0" if verbose else "3")
    if verbose:
        return
    os.environ.setdefault("GLOG_minloglevel", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.meta_path.insert(0, _QuietLoader)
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
