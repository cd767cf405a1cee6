"""`run`: the pipeline on this machine."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import absl.logging
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import Metadata
from tfx.types.standard_artifacts import PushedModel

from a2dcdr.data_tools.sources import Log
from a2dcdr.embedding_store.address import PASSWORD_VARIABLE, without_password
from a2dcdr.embedding_store.root import Root
from a2dcdr.settings import Settings
from a2dcdr.steps.plan import Options
from a2dcdr.steps.publishing import Outcome, conduct
from a2dcdr.tfx_pipeline.artifacts import OUTCOME_FILE
from a2dcdr.tfx_pipeline.pipeline import create_pipeline

logger = logging.getLogger(__name__)


def run(
    logs: Log | Sequence[Log],
    root: str | Path,
    settings: Settings | None = None,
    *,
    store: str | None = None,
    switch: bool = True,
    retry: bool = False,
    afresh: bool = False,
) -> Outcome:
    """Does what `fit` does as a TFX pipeline, with artifacts and metadata in `root/pipeline`."""
    options = Options(switch=switch, retry=retry, afresh=afresh)
    pipeline = create_pipeline(
        options.sources(logs), Path(root), settings or Settings(), options, store
    )

    def steps(opened: Root) -> Outcome:
        opened.discard_artifacts()
        with _announcing_components(), _lending_password(store):
            LocalDagRunner().run(pipeline)
        with Metadata(pipeline.metadata_connection_config) as metadata:
            pushes = metadata.store.get_artifacts_by_type(PushedModel.TYPE_NAME)
        newest = max(pushes, key=lambda artifact: artifact.id)
        return Outcome(**json.loads(Path(newest.uri, OUTCOME_FILE).read_bytes()))

    return conduct(root, store, steps)


@contextmanager
def _lending_password(store: str | None) -> Iterator[None]:
    password, before = store and without_password(store)[1], os.environ.get(PASSWORD_VARIABLE, "")
    os.environ[PASSWORD_VARIABLE] = password or before
    try:
        yield
    finally:
        os.environ[PASSWORD_VARIABLE] = before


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
