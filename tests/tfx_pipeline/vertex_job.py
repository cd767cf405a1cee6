"""Runs a Vertex job's commands on this machine, by the rules in KFP's pipeline_spec.proto."""

import json
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

_CONDITION = r"\(inputs\.artifacts\['(.+)'\]\.artifacts\[0\]\.metadata\['(.+)'\] == (.+)\)"


class VertexJob:
    def __init__(self, file, job_id):
        job = json.loads(file.read_text())
        self.folder = Path(job["runtimeConfig"]["gcsOutputDirectory"], "123456", job_id)
        self._spec, self._outputs = job["pipelineSpec"], {}
        self._tasks = self._spec["root"]["dag"]["tasks"]

    def run(self):
        """Gives, for each task that was triggered, None or the last line of its failure."""
        graph = {name: task.get("dependentTasks", []) for name, task in self._tasks.items()}
        return {
            name: self.start(name)
            for name in TopologicalSorter(graph).static_order()
            if self._outputs.keys() >= {*graph[name]} and self._is_triggered(name)
        }

    def start(self, name):
        component, folder = self._spec["components"][name], self.folder / f"{name}_1"
        defined, result = component.get("outputDefinitions", {}), folder / "executor_output.json"
        made = {
            key: {"name": key, "type": each["artifactType"], "uri": str(folder / key)}
            for key, each in defined.get("artifacts", {}).items()
        }
        for key in made.keys() - defined.get("parameters", {}).keys():
            (folder / key).mkdir(parents=True, exist_ok=True)  # A bucket needs no folders.
        inputs = self._inputs(name)
        outputs = {
            "artifacts": {key: {"artifacts": [artifact]} for key, artifact in made.items()},
            "parameters": {key: {} for key in defined.get("parameters", {})},
            "outputFile": str(result),
        }
        placeholders = {"{{$}}": json.dumps({"inputs": inputs, "outputs": outputs})} | {
            f"{{{{$.inputs.artifacts['{key}'].uri}}}}": each["artifacts"][0]["uri"]
            for key, each in inputs["artifacts"].items()
        }
        executor = self._spec["deploymentSpec"]["executors"][component["executorLabel"]]
        _, *line = executor["container"]["command"] + executor["container"]["args"]
        line = [sys.executable, *(placeholders.get(word, word) for word in line)]
        done = subprocess.run(line, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            print(done.stderr)
            return done.stderr.splitlines()[-1]
        self._outputs[name] = json.loads(result.read_text()) if made else {}
        for key, artifact in made.items():
            self._outputs[name]["artifacts"][key]["artifacts"][0]["type"] = artifact["type"]
        return None

    def _is_triggered(self, name):
        if not (policy := self._tasks[name].get("triggerPolicy")):
            return True
        key, field, value = re.fullmatch(_CONDITION, policy["condition"]).groups()
        [artifact] = self._inputs(name)["artifacts"][key]["artifacts"]
        return artifact["metadata"][field] == float(value)

    def _inputs(self, name):
        given, artifacts, values = self._tasks[name]["inputs"], {}, {}
        for key, each in given.get("artifacts", {}).items():
            source = each["taskOutputArtifact"]
            made = self._outputs[source["producerTask"]]["artifacts"]
            artifacts[key] = made[source["outputArtifactKey"]]
        for key, each in given.get("parameters", {}).items():
            if source := each.get("taskOutputParameter"):
                made = self._outputs[source["producerTask"]]["parameterValues"]
                values[key] = made[source["outputParameterKey"]]
            else:
                values[key] = each["runtimeValue"]["constant"]
        return {"artifacts": artifacts, "parameterValues": values}
