"""Commands that write a daily `run` for a scheduler."""

import logging
import sysconfig
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2dcdr.cli.arguments import pairs
from a2dcdr.cli.job_arguments import taking_a_job
from a2dcdr.errors import UserError
from a2dcdr.job import Job

if TYPE_CHECKING:
    from a2dcdr.tfx_pipeline.schedule import Schedule

logger = logging.getLogger(__name__)

Out = Annotated[Path, typer.Option("--out", metavar="FILE", help="The file to write.")]
Name = Annotated[str, typer.Option(help="Its name in the scheduler.")]
Retries = Annotated[int, typer.Option(min=0, max=100, help="Further tries of a task that fails.")]


@taking_a_job
def airflow(
    job: Job,
    out: Out,
    name: Name = "a2dcdr",
    retries: Retries = 2,
    start_date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Backfill from this day on.")
    ] = None,
    hour: Annotated[int, typer.Option(min=0, max=23, help="When each run starts, in UTC.")] = 0,
    command: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="a2dcdr on Airflow's workers. Default: this one."),
    ] = None,
) -> None:
    """Write an Airflow DAG that does a run each day.

    A log may hold {{ ds }} or {{ ds_nodash }}, for the day that has just ended.
    """
    schedule = _schedule(job, name, retries)
    from a2dcdr.tfx_pipeline.airflow import write_dag

    command = command or str(Path(sysconfig.get_path("scripts"), "a2dcdr"))
    write_dag(schedule, out, command, start_date.date() if start_date else None, hour)
    logger.info("Wrote %s. Put it in Airflow's dags folder.", out)


@taking_a_job
def kubeflow(
    job: Job,
    out: Out,
    name: Name = "a2dcdr",
    retries: Retries = 2,
    image: Annotated[
        str, typer.Option(help="Built from tfx_pipeline/Dockerfile.")
    ] = "a2dcdr-pipeline",
    cpus: Annotated[int, typer.Option(min=1, help="For each task but the Trainer.")] = 2,
    memory: Annotated[int, typer.Option(min=1, help="In GB, likewise.")] = 8,
    trainer_cpus: Annotated[int | None, typer.Option(min=1, help="Default: --cpus.")] = None,
    trainer_memory: Annotated[int | None, typer.Option(min=1, help="Default: --memory.")] = None,
    gpus: Annotated[int, typer.Option(min=0, help="For the Trainer.")] = 0,
    gpu_type: Annotated[str | None, typer.Option(help="Default: nvidia.com/gpu.")] = None,
    pvc: Annotated[
        list[str] | None, typer.Option(metavar="/DIR=CLAIM", help="Mount a volume.")
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIABLE=SECRET/KEY", help="Or /DIR=SECRET, to mount it as files."),
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE=VALUE", help="Set it in each task.")
    ] = None,
    vertex: Annotated[
        bool, typer.Option("--vertex", help="Write TFX's own form, for Vertex AI Pipelines.")
    ] = False,
) -> None:
    """Write a pipeline for Kubeflow Pipelines v2 that does a run.

    A log may hold {{ ds }} or {{ ds_nodash }}, for the pipeline's parameter day.
    """
    if find_spec("kfp") is None:
        raise UserError("kfp is not installed. Install a2dcdr with its [kubeflow] extra.")
    schedule = _schedule(job, name, retries)
    from a2dcdr.tfx_pipeline.kubeflow import write_pipeline
    from a2dcdr.tfx_pipeline.pods import Pods, Resources

    trainer = Resources(trainer_cpus or cpus, trainer_memory or memory, gpus, gpu_type)
    pods = Pods(image, Resources(cpus, memory), trainer, pairs(env), pairs(pvc), pairs(secret))
    if vertex:
        from a2dcdr.tfx_pipeline.vertex import write_job

        write_job(schedule, out, pods)
    else:
        write_pipeline(schedule, out, pods)
    logger.info("Wrote %s. Its tasks run in the image %s.", out, image)


def _schedule(job: Job, name: str, retries: int) -> "Schedule":
    if not (job.logs or job.options.retry):
        raise UserError("No log was given.")
    from a2dcdr.tfx_pipeline.schedule import Schedule

    schedule = Schedule(**vars(job), name=name, retries=retries)
    schedule.check()
    return schedule
