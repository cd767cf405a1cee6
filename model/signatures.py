"""The dense SavedModel's signatures, as both its writer and its callers know them."""

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.model.description import ModelDescription

MODEL_NAME = "a2dcdr"
RANK = "serving_default"
KEYS = "keys"
TIMELINES = "timelines"

_WARM_UP_CANDIDATES = 100

Inputs = dict[str, tuple[list[int | None], type]]  # each input's shape and type


def batch_inputs(description: ModelDescription) -> Inputs:
    """The fields of a `Batch`. With its `rows`, they are the inputs of `TIMELINES`."""
    schema = description.events
    domains = len(schema.domains)
    return {
        "fields": ([None, len(schema.fields)], np.int32),
        "keys": ([None, len(schema.fields)], np.int64),
        "domain": ([None], np.int32),
        "timestamp": ([None], np.int64),
        "label": ([None], np.int32),
        "history": ([domains, None, None], np.int32),
        "start": ([domains, None, None], np.int32),
        "end": ([domains, None, None], np.int32),
        "query": ([None, None], np.int32),
        "slot": ([None], np.int32),
        "negatives": ([domains, None, len(schema.item_fields)], np.int32),
    }


def rank_inputs(
    description: ModelDescription,
    users: int | None = None,
    candidates: int | None = None,
    events: int | None = None,
) -> Inputs:
    """The inputs of `RANK`. Each domain's history is oldest first."""
    schema = description.events
    history = [users, len(schema.domains), events]
    inputs: Inputs = {
        "domain": ([users], np.int32),
        "timestamp": ([users], np.int64),
        "history_length": (history[:2], np.int32),
        "history_label": (history, np.int32),
        "history_timestamp": (history, np.int64),
    }
    for part, shape in {
        "context": [users, len(schema.context_fields)],
        "item": [users, candidates, len(schema.item_fields)],
        "history": [*history, len(schema.fields)],
    }.items():
        inputs[f"{part}_keys"] = (shape, np.int64)
        inputs[f"{part}_rows"] = ([*shape, description.settings.model.width], np.float32)
    return inputs


def warm_up_requests(description: ModelDescription) -> list[tuple[str, dict[str, Array]]]:
    """A call of each signature that a request goes through."""
    inputs = rank_inputs(
        description, 1, _WARM_UP_CANDIDATES, description.settings.model.history_limit
    )
    return [
        (KEYS, {"events": np.full((1, len(description.events.fields)), "1", object)}),
        (RANK, {name: np.ones(*spec) for name, spec in inputs.items()}),  # type: ignore[arg-type]
    ]
