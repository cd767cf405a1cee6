"""The components after the Trainer."""

import json

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
from pyarrow import feather
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import (
    Examples,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)

from a2dcdr.copies import fetched
from a2dcdr.model.version import Version
from a2dcdr.object_store import delivering
from a2dcdr.steps.judgement import judgement, scorers
from a2dcdr.steps.plan import Plan
from a2dcdr.steps.publishing import following, publish
from a2dcdr.tfx_pipeline.analysis import analyse
from a2dcdr.tfx_pipeline.artifacts import (
    JUDGEMENT_FILE,
    RunPlan,
    model_files,
    read_plan,
    write_outcome,
)
from a2dcdr.tfx_pipeline.records import read_records, read_split


@component(use_beam=True)
def Evaluator(
    plan: InputArtifact[RunPlan],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """TFMA's AUC is binned and knows nothing of sampling noise, so the gate uses the exact one."""
    made, out = read_plan(plan.uri, files=True), f"{evaluation.uri}/predictions"
    files = sorted(tf.io.gfile.glob(f"{artifact_utils.get_split_uri([examples], 'eval')}/*"))
    with following(made):
        with beam_pipeline as pipeline:
            _ = pipeline | beam.Create(enumerate(files)) | beam.ParDo(_Score(made, model.uri, out))
        scored = [
            list(map(feather.read_table, sorted(piece.iterdir())))
            for piece in sorted(fetched(out).iterdir())
        ]
        new = Version(model_files(made, fetched(model.uri)))
        judged = judgement(read_split(examples, "eval"), scored, new, made)
    analyse(pa.concat_tables(ours for ours, *_ in scored), evaluation.uri)
    with delivering(blessing.uri) as folder:
        (folder / JUDGEMENT_FILE).write_text(json.dumps(judged, indent=2))
        (folder / ("BLESSED" if judged["gate"]["publish"] else "NOT_BLESSED")).touch()
    blessing.set_int_custom_property("blessed", int(judged["gate"]["publish"]))


class _Score(beam.DoFn):
    """Saves each model's predictions for a file of timelines."""

    def __init__(self, plan: Plan, model: str, out: str) -> None:
        self._plan, self._model, self._out = plan, model, out

    def setup(self) -> None:
        new = Version(model_files(self._plan, fetched(self._model)))
        self._scorers = scorers(new, self._plan)

    def process(self, numbered: tuple[int, str]) -> None:
        number, file = numbered
        for piece, timelines in enumerate(read_records(file)):
            with delivering(f"{self._out}/{number:06}-{piece:06}") as folder:
                for model, scorer in enumerate(self._scorers):
                    feather.write_feather(scorer.score(timelines), folder / f"{model}.arrow")


@component
def Publisher(
    plan: InputArtifact[RunPlan],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    store: Parameter[str],
    pushed_model: OutputArtifact[PushedModel],
) -> None:
    """Stands in for Pusher, which copies in place, where TF Serving can see half a model."""
    judged = json.loads(fetched(f"{blessing.uri}/{JUDGEMENT_FILE}").read_bytes())
    made, latest = read_plan(plan.uri, files=True), read_split(examples, "latest")
    outcome = publish(made, model_files(made, fetched(model.uri)), judged, latest, store or None)
    with delivering(pushed_model.uri) as folder:
        write_outcome(outcome, folder)
    pushed_model.set_int_custom_property("pushed", int(outcome.version is not None))
    if outcome.version is not None:
        pushed_model.set_string_custom_property("pushed_version", str(outcome.version))
