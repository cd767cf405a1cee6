"""The pipeline's definition, for any TFX runner."""

from collections.abc import Sequence
from pathlib import Path

from tensorflow_data_validation import StatsOptions
from tfx.components import StatisticsGen, Trainer, Transform
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.experimental.conditionals.conditional import Cond
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import trainer_pb2, transform_pb2

from a2dcdr.data_tools.sources import Log, Source
from a2dcdr.embedding_store.address import without_password
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.settings import Options, Settings
from a2dcdr.tfx_pipeline.ingestion import CHECKED_SPLITS, LOGS, ExampleGen, SchemaCheck, Survey
from a2dcdr.tfx_pipeline.records import SPLITS
from a2dcdr.tfx_pipeline.release import Evaluator, Publisher
from a2dcdr.tfx_pipeline.uris import check_uris

# Beam's default runner would download Prism.
_IN_PROCESS = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"
# Without an image, TFX builds a source package for each component.
_NO_IMAGE = "--sdk_container_image=unused"


def create_pipeline(
    logs: Sequence[Log],
    root: str | Path,
    settings: Settings,
    options: Options,
    store: str | None = None,
    beam_args: Sequence[str] = (),
) -> Pipeline:
    """Parameters end up in ML Metadata, so they must hold no password."""
    place, address = Root(root), without_password(store)[0] if store else ""
    if odd := set(place.location) & set("\\*?[]"):
        raise UserError(f"TFX cannot work in a folder with {min(odd)} in its path: {root}.")
    check_uris(logs)
    survey = Survey(
        logs=LOGS.dump_json(
            [log if isinstance(log, Source) else str(log) for log in logs]
        ).decode(),
        root=place.location,
        settings=settings.model_dump_json(exclude_unset=True),
        options=options.model_dump_json(),
        store=address,
    )
    with Cond(survey.outputs["plan"].future()[0].custom_property("planned") == 1):
        later = _after_survey(survey, address)
    # Dask's runner cannot read files or batch elements as TFX's own components do.
    if any("daskrunner" in argument.lower() for argument in beam_args):
        for component in later:
            if isinstance(component, StatisticsGen | Transform):
                component.with_beam_pipeline_args([_IN_PROCESS])
    return Pipeline(
        pipeline_name="a2dcdr",
        pipeline_root=place.artifacts.removeprefix("file://"),  # Beam lacks that scheme.
        components=[survey, *later],
        beam_pipeline_args=[_IN_PROCESS, _NO_IMAGE, *beam_args],  # The last of a name counts.
    )


def _after_survey(survey: BaseNode, store: str) -> list[BaseNode]:
    plan = survey.outputs["plan"]
    example_gen = ExampleGen(plan=plan)
    examples = example_gen.outputs["examples"]
    statistics_gen = StatisticsGen(
        examples=examples,
        # Exact counts would send every id through a shuffle.
        stats_options=StatsOptions(experimental_use_sketch_based_topk_uniques=True),
        exclude_splits=[name for name in SPLITS if name not in CHECKED_SPLITS],
    )
    schema_check = SchemaCheck(plan=plan, statistics=statistics_gen.outputs["statistics"])
    transform = Transform(
        examples=examples,
        schema=schema_check.outputs["schema"],
        preprocessing_fn="a2dcdr.tfx_pipeline.callbacks.preprocessing_fn",
        # Held-out events are transformed by the exported model, as requests will be.
        splits_config=transform_pb2.SplitsConfig(analyze=["train"], transform=["train"]),
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    trainer = Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="a2dcdr.tfx_pipeline.callbacks.run_fn",
        eval_args=trainer_pb2.EvalArgs(splits=["train"]),
    )
    # The plan's place is known only at run time, and the constructors take no placeholder.
    for stock in (transform, trainer):
        stock.exec_properties["custom_config"] = survey.outputs["custom_config"].future()[0].value
    model = trainer.outputs["model"]
    evaluator = Evaluator(plan=plan, examples=examples, model=model)
    publisher = Publisher(
        plan=plan,
        examples=examples,
        model=model,
        blessing=evaluator.outputs["blessing"],
        store=store,
    )
    return [example_gen, statistics_gen, schema_check, transform, trainer, evaluator, publisher]
