"""Commands that train a model."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import Json
from a2dcdr.cli.job_arguments import taking_a_job
from a2dcdr.cli.output import print_json, print_metrics
from a2dcdr.cli.worker import serve_unless_chief
from a2dcdr.errors import UserError
from a2dcdr.job import Job

if TYPE_CHECKING:
    from a2dcdr.steps.publishing import Outcome

logger = logging.getLogger(__name__)

NOT_PUBLISHED = 3
NOTHING_NEW = 4


@taking_a_job
def run(
    job: Job,
    component: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only this component, for a scheduler.")
    ] = None,
    run_id: Annotated[
        str, typer.Option(metavar="ID", help="The scheduler's run that the component is part of.")
    ] = "manual",
    as_json: Json = False,
) -> None:
    """Train, evaluate and publish a model, as a TFX pipeline."""
    if component in (None, "Trainer"):
        serve_unless_chief(job.settings)
    if component is None:
        _check_logs(job)
        options = {"store": job.store, "beam_args": job.beam_args, **dict(job.options)}
        _tell(a2dcdr.run(job.logs, job.root, job.settings, **options), job, as_json)
        return
    from a2dcdr.tfx_pipeline.local import attempting
    from a2dcdr.tfx_pipeline.pipeline import create_pipeline

    with attempting(create_pipeline(**vars(job)), job.root, job.store, run_id) as attempt:
        outcome = attempt.launch(component)
    if outcome:
        _tell(outcome, job, as_json)
        if outcome.version is None:
            raise typer.Exit(NOTHING_NEW)


@taking_a_job
def fit(job: Job, as_json: Json = False) -> None:
    """Do what run does in one process, without TFX."""
    if job.beam_args:
        raise UserError("fit does not use Beam. Give --beam-arg to run.")
    serve_unless_chief(job.settings)
    _check_logs(job)
    outcome = a2dcdr.fit(job.logs, job.root, job.settings, store=job.store, **dict(job.options))
    _tell(outcome, job, as_json)


def _check_logs(job: Job) -> None:
    """A typing slip should not have to wait for TensorFlow to load."""
    from a2dcdr.data_tools.sources import sources

    if job.logs or not job.options.retry:
        sources(job.logs)


def _tell(outcome: "Outcome", job: Job, as_json: bool) -> None:
    if as_json:
        print_json(asdict(outcome))
    elif outcome.metrics:
        print_metrics(outcome.metrics)
    if outcome.report:
        logger.info("Report: %s", outcome.report)
    reason = outcome.gate["reason"]
    if outcome.version is not None:
        logger.info("Published version %d in %s: %s.", outcome.version, job.root, reason)
    elif outcome.gate["outcome"] == "nothing_new":
        logger.info("Nothing to do: %s.", reason)
    else:
        logger.error("Not published: %s.", reason)
        raise typer.Exit(NOT_PUBLISHED)
