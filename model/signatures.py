"""The dense SavedModel's signatures, as both its writer and its callers know them."""

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.model.description import ModelDescription

MODEL_NAME = "a2dcdr"
RANK = "serving_default"
KEYS = "keys"
TIMELINES = "timelines"

_WARM_UP_CANDIDATES = 100


def warm_up_requests(description: ModelDescription) -> list[tuple[str, dict[str, Array]]]:
    """A call of each signature that a request goes through."""
    schema, settings = description.events, description.settings.model
    history = (1, len(schema.domains), settings.history_limit)

    def rows(*shape: int) -> Array:
        return np.zeros((*shape, settings.width), np.float32)

    rank = {
        "domain": np.zeros(1, np.int32),
        "timestamp": np.ones(1, np.int64),
        "context_rows": rows(1, len(schema.context_fields)),
        "item_rows": rows(1, _WARM_UP_CANDIDATES, len(schema.item_fields)),
        "history_rows": rows(*history, len(schema.fields)),
        "history_label": np.zeros(history, np.int32),
        "history_timestamp": np.zeros(history, np.int64),
        "history_length": np.full(history[:2], settings.history_limit, np.int32),
    }
    return [(KEYS, {"events": np.full((1, len(schema.fields)), "1", object)}), (RANK, rank)]
