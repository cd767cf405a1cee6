"""One attempt at a run. Its components may be launched by different processes and machines."""

import logging
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.runners import create_runner
from tfx.dsl.compiler.compiler import Compiler
from tfx.dsl.compiler.constants import (
    PIPELINE_ROOT_PARAMETER_NAME,
    PIPELINE_RUN_CONTEXT_TYPE_NAME,
    PIPELINE_RUN_ID_PARAMETER_NAME,
)
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import Metadata, sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable.runtime_parameter_utils import substitute_runtime_parameter
from tfx.types.standard_artifacts import PushedModel

from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import Overtaken, UserError
from a2dcdr.object_store import download, exists, is_uri, upload
from a2dcdr.steps.publishing import Outcome, holding
from a2dcdr.tfx_pipeline.artifacts import RunPlan, read_outcome

logger = logging.getLogger(__name__)


class Attempt:
    """ML Metadata is its only record: a root's current attempt is its newest pipeline run."""

    def __init__(self, pipeline: Pipeline, root: str | Path, run_id: str) -> None:
        self.components = [component.id for component in pipeline.components]
        self._pipeline, self._root, self._run_id = pipeline, Root(root), run_id
        self._stored = f"{self._root.artifacts}/metadata.sqlite"
        runner = StandardOptions(pipeline.beam_pipeline_args).runner
        try:
            create_runner(runner)
        except (ValueError, ImportError, AttributeError) as error:
            raise UserError(f"Beam cannot load the runner {runner}: {error}") from None

    def launch(self, component: str) -> Outcome | None:
        """The first component begins a new attempt. The one that ends the run gives its outcome.

        A component that has finished, or that comes after the end, is not run.
        """
        if component not in self.components:
            listed = ", ".join(self.components)
            raise UserError(f'Expected one of the components {listed}; got "{component}".')
        place = self.components.index(component)
        if place and is_uri(self._stored):  # Taking the lock would stop a newer run.
            with self._metadata():
                self._progress()
        with holding(self._root.location) as root, self._metadata() as metadata:
            if not place:
                root.discard_artifacts()
                self._run(component, f"{uuid.uuid4().hex[:12]} {self._run_id}", root, metadata)
            name, done, outcome = self._progress()
            if place > done and not outcome:
                raise UserError(f"{self.components[done]} must finish before {component}.")
            if place == done and not outcome:
                self._run(component, name, root, metadata)
                _, done, outcome = self._progress()
        return outcome if place == done - 1 else None

    def _run(self, component: str, name: str, root: Root, metadata: Path) -> None:
        logger.info("Component %s is running.", component)
        folder = f"{self._pipeline.pipeline_info.pipeline_root}/attempt-{name.split()[0]}"
        _delete(f"{folder}/{component}")  # TFX would take up what a killed try has left.
        compiled = Compiler().compile(self._pipeline)
        substitute_runtime_parameter(
            compiled, {PIPELINE_RUN_ID_PARAMETER_NAME: name, PIPELINE_ROOT_PARAMETER_NAME: folder}
        )
        for node in compiled.nodes:
            if node.pipeline_node.node_info.id != component:
                node.pipeline_node.execution_options.skip.SetInParent()
        # TFX parses the process's arguments as its own, and fails on a caller's `-v`.
        arguments, sys.argv = sys.argv, sys.argv[:1]
        try:
            LocalDagRunner().run_with_ir(compiled)
            root.share()
        except Overtaken:  # It may be by `forget`, which must not find its events written back.
            _delete(f"{folder}/{component}")
            raise
        finally:
            sys.argv = arguments
        if is_uri(self._stored):
            upload(metadata, self._stored)

    def _progress(self) -> tuple[str, int, Outcome | None]:
        """The attempt's name, how many components have finished, and any outcome."""
        with Metadata(self._pipeline.metadata_connection_config) as metadata:
            runs = metadata.store.get_contexts_by_type(PIPELINE_RUN_CONTEXT_TYPE_NAME)
            run = max(runs, key=lambda context: context.id, default=None)
            if not run or run.name.partition(" ")[2] != self._run_id:
                raise self._not_under_way()
            executions = metadata.store.get_executions_by_context(run.id)
            artifacts = metadata.store.get_artifacts_by_context(run.id)
        made = {each.type: each for each in artifacts if each.state == each.LIVE}
        plan, push = made.get(RunPlan.TYPE_NAME), made.get(PushedModel.TYPE_NAME)
        if not plan or not exists(plan.uri):
            raise self._not_under_way()
        end = push if plan.custom_properties["planned"].int_value else plan
        done = sum(each.last_known_state == each.COMPLETE for each in executions)
        return run.name, done, end and read_outcome(end.uri)

    def _not_under_way(self) -> UserError:
        return UserError(
            f"Run {self._run_id} is not under way in {self._root.location}: it has not begun, or "
            f"another run or forget came after it. Start it from {self.components[0]}."
        )

    @contextmanager
    def _metadata(self) -> Iterator[Path]:
        """SQLite needs a local file, so one in an object store is worked on as a copy."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "metadata.sqlite") if is_uri(self._stored) else Path(self._stored)
            if is_uri(self._stored) and exists(self._stored):
                download(self._stored, path)
            self._pipeline.metadata_connection_config = sqlite_metadata_connection_config(str(path))
            yield path


def _delete(folder: str) -> None:
    if exists(folder):
        tf.io.gfile.rmtree(folder)
