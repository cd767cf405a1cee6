"""Keeps off standard error those notices of TensorFlow and TFX that no user can act on."""

import logging
import os
import re
import sys
import tempfile
import warnings
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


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


def quieten_tensorflow() -> None:
    """Must run before TensorFlow is imported. `TF_CPP_MIN_LOG_LEVEL=0` brings its logs back."""
    level = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Failures still raise.
    if level != "0" and _QuietLoader not in sys.meta_path:
        sys.meta_path.insert(0, _QuietLoader)
    # Each of Google's cloud clients, which TensorFlow and TFX load, would ask for a newer Python.
    warnings.filterwarnings(
        "ignore", "You are using a Python", FutureWarning, "google", append=True
    )


def quieten_tfx() -> None:
    """Must run before TFX is imported. It gives these notices however the pipeline is built."""
    notices = re.compile(
        "property_predicate|custom property. Falling back|crcmod package|non-ZetaSQL"
    )
    for logger in (logging.getLogger("absl"), logging.root):  # Beam writes to the root.
        logger.addFilter(lambda record: not notices.search(str(record.msg)))
    warnings.filterwarnings("ignore", module="_distutils_hack", append=True)
