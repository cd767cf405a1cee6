"""`run`: the pipeline on this machine."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import absl.logging
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import Metadata
from tfx.types.standard_artifacts import PushedModel

from a2dcdr.data_tools.logs import log_paths
from a2dcdr.embedding_store.root import Root
from a2dcdr.settings import Settings
from a2dcdr.steps.publishing import Outcome
from a2dcdr.tfx_pipeline.artifacts import OUTCOME_FILE
from a2dcdr.tfx_pipeline.pipeline import create_pipeline

logger = logging.getLogger(__name__)


def run(
    logs: str | Path | Sequence[str | Path], root: str | Path, settings: Settings | None = None
) -> Outcome:
    """Does what `fit` does as a TFX pipeline, with artifacts and metadata in `root/pipeline`."""
    pipeline = create_pipeline(log_paths(logs), Path(root), settings or Settings())
    with Root(root).lock(), _announcing_components():
        LocalDagRunner().run(pipeline)
        with Metadata(pipeline.metadata_connection_config) as metadata:
            pushes = metadata.store.get_artifacts_by_type(PushedModel.TYPE_NAME)
        newest = max(pushes, key=lambda artifact: artifact.id)
        return Outcome(**json.loads(Path(newest.uri, OUTCOME_FILE).read_bytes()))


@contextmanager
def _announcing_components() -> Iterator[None]:
    """The runner has no callback, and tells of its progress only in TFX's own log."""
    tfx_log, verbosity = absl.logging.get_absl_logger(), absl.logging.get_verbosity()
    shown = tfx_log.getEffectiveLevel()

    def announce(record: logging.LogRecord) -> bool:
        if record.msg == "Component %s is running.":
            logger.info(record.getMessage())
        return record.levelno >= shown

    absl.logging.set_verbosity(max(verbosity, absl.logging.INFO))
    tfx_log.addFilter(announce)
    try:
        yield
    finally:
        tfx_log.removeFilter(announce)
        absl.logging.set_verbosity(verbosity)
