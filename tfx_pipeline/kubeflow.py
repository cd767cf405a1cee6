"""`export kubeflow`: a pipeline for open-source Kubeflow Pipelines v2."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from a2dcdr.errors import UserError
from a2dcdr.object_store import is_uri
from a2dcdr.tfx_pipeline.kubeflow_tasks import run_component, verdict
from a2dcdr.tfx_pipeline.pods import Pods, Resources
from a2dcdr.tfx_pipeline.schedule import COMPONENTS, RETRY_SECONDS, Schedule

logger = logging.getLogger(__name__)

_RETRY_WINDOW_SECONDS = 86_400


def write_pipeline(schedule: Schedule, out: Path, pods: Pods) -> None:
    if out.suffix not in (".yaml", ".yml"):
        raise UserError(f"Expected an --out that ends in .yaml, got {out}.")
    _check_storage(schedule, pods)
    mounts = _mounts(pods)

    # Not the scheduled time: older back ends leave its placeholder, and kfp.local fails on it.
    def daily(day: str = "yesterday") -> None:
        """Trains and publishes a model.

        Args:
            day: The date in the logs' names, as YYYY-MM-DD.
        """
        outcome = "ok"
        for component in COMPONENTS:
            task = _task(
                run_component,
                component,
                pods.image,
                component=component,
                flags=[_escaped(flag) for flag in schedule.flags()],
                logs=[_escaped(log) for log in schedule.log_formats()],
                run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
                day=day,
                outcome=outcome,
            )
            task.set_retry(schedule.retries, backoff_duration=f"{RETRY_SECONDS}s", backoff_factor=1)
            _reserve(task, pods.resources(component))
            for name, value in pods.variables.items():
                task.set_env_variable(name, value)
            if mounts:
                task.platform_config["kubernetes"] = mounts
            outcome = task.output
        _task(verdict, "Verdict", pods.image, outcome=outcome)

    try:
        pipeline = dsl.pipeline(daily, name=schedule.name)
    except ValueError as error:
        raise UserError(f"Kubeflow refuses a setting: {error}") from None
    # Argo ends a retry this long after the first try began, and the SDK allows only an hour.
    for spec in pipeline.pipeline_spec.root.dag.tasks.values():
        if spec.HasField("retry_policy"):
            spec.retry_policy.backoff_max_duration.FromSeconds(_RETRY_WINDOW_SECONDS)
    compiler.Compiler().compile(pipeline, str(out))


def _task(function: Callable[..., Any], name: str, image: str, /, **inputs: Any) -> Any:
    """Python components are the only kind that `kfp.local` runs without Docker."""
    made = dsl.component(function, base_image=image, install_kfp_package=False)
    made.component_spec.name = name
    return made(**inputs).set_caching_options(False)


def _escaped(text: str) -> str:
    """Hides what Argo, KFP's launcher and Kubernetes would take for their own placeholders."""
    return text.replace("%", "%25").replace("$", "%24").replace("{{", "%7B%7B")


def _reserve(task: Any, resources: Resources) -> None:
    memory = f"{resources.memory}G"
    task.set_cpu_request(str(resources.cpus)).set_memory_request(memory).set_memory_limit(memory)
    if resources.gpus:
        task.set_accelerator_type(resources.gpu_type or "nvidia.com/gpu")
        task.set_accelerator_limit(resources.gpus)


def _mounts(pods: Pods) -> dict[str, list[dict[str, Any]]]:
    """In the oldest fields: kfp-kubernetes adds newer ones, on which an older driver fails."""
    mounts: dict[str, list[dict[str, Any]]] = {}
    for folder, claim in pods.claims.items():
        mounts.setdefault("pvcMount", []).append({"constant": claim, "mountPath": folder})
    for place, source in pods.secrets.items():
        secret, _, key = source.partition("/")
        if place.startswith("/") and secret and not key:
            volume = {"secretName": secret, "mountPath": place}
            mounts.setdefault("secretAsVolume", []).append(volume)
        elif re.fullmatch(r"\w+", place) and secret and key:
            variable = {"secretName": secret, "keyToEnv": [{"secretKey": key, "envVar": place}]}
            mounts.setdefault("secretAsEnv", []).append(variable)
        else:
            raise UserError(f"Expected --secret VARIABLE=SECRET/KEY or /DIR=SECRET for {place}.")
    return mounts


def _check_storage(schedule: Schedule, pods: Pods) -> None:
    for folder, claim in pods.claims.items():
        if not (folder.startswith("/") and claim):
            raise UserError(f'Expected --pvc /DIR=CLAIM, got "{folder}={claim}".')
    for path in schedule.paths():
        place = path.removeprefix("file://")
        if is_uri(place) or any(map(Path(os.path.normpath(place)).is_relative_to, pods.claims)):
            continue
        if path == schedule.root:
            raise UserError(
                f"Each task has a pod of its own, so {path} would be lost between them. "
                "Give a --root that is a URI, or one inside a volume: --pvc /DIR=CLAIM."
            )
        logger.warning("%s is neither a URI nor inside a --pvc, so the image must hold it.", path)
