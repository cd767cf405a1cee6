import numpy as np

from a2dcdr.embedding_store.root import Root
from a2dcdr.settings import Options
from a2dcdr.steps.checkpoint import Checkpoint, Progress
from a2dcdr.steps.planning import make_plan
from tests.fixtures import SETTINGS, settings


def test_a_checkpoint_serves_another_strategy_but_not_another_model(log, tmp_path):
    plan = make_plan(log, Root(tmp_path), SETTINGS, Options(), tmp_path)
    progress, state = Progress(curves=[{"phase": "search"}]), {}
    Checkpoint(plan).save(progress, [("rows/values/0", np.eye(2))])

    def load(**flags):
        description = plan.description.model_copy(update={"settings": settings(**flags)})
        return Checkpoint(plan.model_copy(update={"description": description})).load(state.update)

    assert (load(seed=1), state) == (Progress(), {})
    assert load(training__strategy="mirrored", training__cluster_timeout=9) == progress
    np.testing.assert_equal(state["rows/values/0"], np.eye(2))
