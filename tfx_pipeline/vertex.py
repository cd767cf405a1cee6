"""`export kubeflow --vertex`: the pipeline as TFX's own compiler writes it, for Vertex AI."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from tfx.orchestration.kubeflow.v2.kubeflow_v2_dag_runner import (
    KubeflowV2DagRunner,
    KubeflowV2DagRunnerConfig,
)

from a2dcdr.errors import UserError
from a2dcdr.job import Job
from a2dcdr.object_store import is_uri
from a2dcdr.tfx_pipeline.pipeline import create_pipeline
from a2dcdr.tfx_pipeline.pods import Pods, Resources
from a2dcdr.tfx_pipeline.schedule import DATE, RETRY_SECONDS, Schedule


def write_job(schedule: Schedule, out: Path, pods: Pods) -> None:
    _check(schedule, pods)
    config = KubeflowV2DagRunnerConfig(
        display_name=schedule.name,
        default_image=pods.image,
        default_commands=_command("vertex_task"),
        use_pipeline_spec_2_1=True,
    )
    pipeline = create_pipeline(*(getattr(schedule, field.name) for field in fields(Job)))
    job = KubeflowV2DagRunner(config).run(pipeline, write_out=False)
    spec = job["pipelineSpec"]
    tasks = spec["root"]["dag"]["tasks"]
    # Not a part of Survey, which may be retried for a late log while another job is under way.
    _add_task(spec, "Prune", "vertex_prune", schedule.root)
    tasks["Survey"]["dependentTasks"] = ["Prune"]
    for task in tasks.values():
        task["retryPolicy"] = {
            "maxRetryCount": schedule.retries,
            "backoffDuration": f"{RETRY_SECONDS}s",
            "backoffFactor": 1,
        }
        _mend_references(task)
    # A retry ignores the exit status, so a refusal fails a task that has no retries. There is one
    # for each end of a run, because a task waits for all of its producers to succeed.
    _add_verdict(spec, "Survey", "plan", planned=0)
    _add_verdict(spec, "Publisher", "pushed_model", planned=1)
    for name in tasks:
        executor = spec["deploymentSpec"]["executors"][spec["components"][name]["executorLabel"]]
        executor["container"] |= {
            "image": pods.image,
            "resources": _limits(pods.resources(name)),
            "env": [{"name": key, "value": value} for key, value in pods.variables.items()],
        }
    out.write_text(json.dumps(job, indent=2, sort_keys=True), encoding="utf-8")


def _command(module: str) -> list[str]:
    return ["python", "-m", f"a2dcdr.tfx_pipeline.{module}"]


def _add_task(spec: dict[str, Any], name: str, module: str, argument: str) -> None:
    container = {"command": _command(module), "args": [argument]}
    spec["deploymentSpec"]["executors"][f"{name}_executor"] = {"container": container}
    spec["components"][name] = {"executorLabel": f"{name}_executor"}
    task = {"taskInfo": {"name": name}, "componentRef": {"name": name}, "inputs": {}}
    spec["root"]["dag"]["tasks"][name] = task


def _add_verdict(spec: dict[str, Any], last: str, output: str, planned: int) -> None:
    """Its condition has the form that TFX gives to the components after Survey."""
    name, producers = f"{last}Verdict", {"plan": "Survey", output: last}
    _add_task(spec, name, "vertex_verdict", f"{{{{$.inputs.artifacts['{output}'].uri}}}}")
    types, inputs = {}, {}
    for key, producer in producers.items():
        types[key] = spec["components"][producer]["outputDefinitions"]["artifacts"][key]
        inputs[key] = {"taskOutputArtifact": {"producerTask": producer, "outputArtifactKey": key}}
    spec["components"][name]["inputDefinitions"] = {"artifacts": types}
    condition = f"(inputs.artifacts['plan'].artifacts[0].metadata['planned'] == {planned:.1f})"
    spec["root"]["dag"]["tasks"][name] |= {
        "dependentTasks": sorted(set(producers.values())),
        "inputs": {"artifacts": inputs},
        "triggerPolicy": {"condition": condition},
    }


def _mend_references(task: dict[str, Any]) -> None:
    """TFX's compiler refers to a task and an input by names that it has not given them."""
    for parameter in task["inputs"].get("parameters", {}).values():
        if source := parameter.get("taskOutputParameter"):
            source["producerTask"] = source["producerTask"].removesuffix("_task")
    if "plan" in task["inputs"].get("artifacts", {}):
        policy = task["triggerPolicy"]
        policy["condition"] = policy["condition"].replace("_Survey.plan", "plan")


def _limits(resources: Resources) -> dict[str, Any]:
    gpus = {"accelerator": {"type": resources.gpu_type, "count": resources.gpus}}
    limits = {"cpuLimit": resources.cpus, "memoryLimit": resources.memory}
    return {**limits, **(gpus if resources.gpus else {})}


def _check(schedule: Schedule, pods: Pods) -> None:
    if pods.claims or pods.secrets:
        raise UserError("Vertex has no Kubernetes volumes or secrets. Drop --pvc and --secret.")
    if pods.trainer.gpus and not pods.trainer.gpu_type:
        raise UserError("Vertex needs a --gpu-type, such as NVIDIA_TESLA_T4.")
    if any(map(DATE.search, schedule.logs)):
        raise UserError("TFX's compiler fills in no dates. Name the folder of all the days' logs.")
    if local := [path for path in schedule.paths() if not is_uri(path)]:
        raise UserError(f"Vertex's tasks share no disk, so {local[0]} must be a URI.")
