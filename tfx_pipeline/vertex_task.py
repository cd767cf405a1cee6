"""What Vertex's tasks execute: TFX's own entry point, told where our artifact type is."""

from absl import app
from tfx.orchestration.kubeflow.v2.compiler_utils import TITLE_TO_CLASS_PATH
from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor as executor

from a2dcdr.tfx_pipeline.artifacts import RunPlan

if __name__ == "__main__":
    TITLE_TO_CLASS_PATH[RunPlan.TYPE_NAME] = f"{RunPlan.__module__}.{RunPlan.__name__}"
    app.run(executor.main, flags_parser=executor._parse_flags)
