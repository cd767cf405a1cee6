"""Cross-domain click prediction: from two feeds' logs to a served model.

`fit` or `run` trains a model into a folder, its root. `evaluate` measures it, `Ranker` scores with
it in this process, and `Client` calls a server of it. Keras layers and losses for other models are
in `a2dcdr.model.layers`, `.losses` and `.encoders`.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a2dcdr.data_tools.simulator import simulate as simulate
    from a2dcdr.errors import UserError as UserError
    from a2dcdr.model.bundle import export_bundle as export_bundle
    from a2dcdr.offline.recommender import GraphRecommender as GraphRecommender
    from a2dcdr.serving.client import Client as Client
    from a2dcdr.serving.ranker import Ranker as Ranker
    from a2dcdr.settings import Settings as Settings
    from a2dcdr.steps.evaluation import evaluate as evaluate
    from a2dcdr.steps.in_process import fit as fit
    from a2dcdr.steps.operations import forget as forget
    from a2dcdr.steps.operations import promote as promote
    from a2dcdr.steps.operations import rollback as rollback
    from a2dcdr.steps.operations import sync as sync
    from a2dcdr.tfx_pipeline.local import run as run

# Imported on first use: most of these load TensorFlow, which takes seconds.
_HOMES = {
    "Client": "serving.client",
    "GraphRecommender": "offline.recommender",
    "Ranker": "serving.ranker",
    "Settings": "settings",
    "UserError": "errors",
    "evaluate": "steps.evaluation",
    "export_bundle": "model.bundle",
    "fit": "steps.in_process",
    "forget": "steps.operations",
    "promote": "steps.operations",
    "rollback": "steps.operations",
    "run": "tfx_pipeline.local",
    "simulate": "data_tools.simulator",
    "sync": "steps.operations",
}
# Without TFX, `run` raises as soon as it is looked up, which would stop `help` and `import *`.
__all__ = [name for name in _HOMES if name != "run" or importlib.util.find_spec("tfx")]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'a2dcdr' has no attribute {name!r}")
    from a2dcdr.quiet import quieten_tensorflow

    quieten_tensorflow()
    return getattr(importlib.import_module(f"a2dcdr.{_HOMES[name]}"), name)
