"""`run`: the pipeline, or one component of it, on this machine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tfx.orchestration.pipeline import Pipeline

from a2dcdr.data_tools.sources import Log
from a2dcdr.embedding_store.address import PASSWORD_VARIABLE, without_password
from a2dcdr.settings import Options, Settings
from a2dcdr.steps.publishing import Outcome, holding
from a2dcdr.tfx_pipeline.attempt import Attempt
from a2dcdr.tfx_pipeline.pipeline import create_pipeline


def run(
    logs: Log | Sequence[Log],
    root: str | Path,
    settings: Settings | None = None,
    *,
    store: str | None = None,
    switch: bool = True,
    retry: bool = False,
    afresh: bool = False,
    beam_args: Sequence[str] = (),
) -> Outcome:
    """Does what `fit` does as a TFX pipeline, with artifacts and metadata in `root/pipeline`.

    Args:
        beam_args: Beam's own arguments, such as `--runner=FlinkRunner`.
    """
    options = Options(switch=switch, retry=retry, afresh=afresh)
    listed = [logs] if isinstance(logs, Log) else logs
    pipeline = create_pipeline(listed, root, settings or Settings(), options, store, beam_args)
    with attempting(pipeline, root, store, "local") as attempt, holding(root):
        return next(filter(None, map(attempt.launch, attempt.components)))


@contextmanager
def attempting(
    pipeline: Pipeline, root: str | Path, store: str | None, run_id: str
) -> Iterator[Attempt]:
    """Lends the components a password that the store's URL has."""
    password, before = store and without_password(store)[1], os.environ.get(PASSWORD_VARIABLE, "")
    os.environ[PASSWORD_VARIABLE] = password or before
    try:
        yield Attempt(pipeline, root, run_id)
    finally:
        os.environ[PASSWORD_VARIABLE] = before
