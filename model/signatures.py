"""The dense SavedModel's signatures, as both its writer and its callers know them."""

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.model.description import ModelDescription

RANK = "serving_default"
KEYS = "keys"
REQUEST_KEYS = "request_keys"
TIMELINES = "timelines"
ITEM_VECTORS = "item_vectors"
CATALOGUE = "catalogue"

_WARM_UP_CANDIDATES = 100

Inputs = dict[str, tuple[list[int | None], type]]  # each input's shape and type


def signature_inputs(description: ModelDescription) -> dict[str, Inputs]:
    schema, model = description.events, description.settings.model
    rows: tuple[list[int | None], type] = ([None, model.width], np.dtype(description.row_type).type)
    directions = len(schema.domains) + 2 if model.cross_domain else 3
    return {
        RANK: rank_inputs(description),
        KEYS: {"events": ([None, len(schema.fields)], object)},
        REQUEST_KEYS: _request_key_inputs(description),
        TIMELINES: {"rows": rows, **batch_inputs(description)},
        ITEM_VECTORS: {"rows": rows, "items": ([None, len(schema.item_fields)], np.int32)},
        CATALOGUE: {
            "vectors": ([model.width, None], np.float32),
            "directions": ([directions, model.width], np.float32),
            "offsets": ([directions], np.float32),
        },
    }


def batch_inputs(description: ModelDescription) -> Inputs:
    """The fields of a `Batch`."""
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
    description: ModelDescription, users: int | None = None, size: int | None = None
) -> Inputs:
    """A user has a row for each distinct key, and `context`, `items` and `history` index those.

    Each domain's history is oldest first.
    """
    schema, model = description.events, description.settings.model
    history = [users, len(schema.domains), size and model.history_limit]
    return {
        "domain": ([users], np.int32),
        "timestamp": ([users], np.int64),
        "rows": ([users, size, model.width], np.dtype(description.row_type).type),
        "context": ([users, len(schema.context_fields)], np.int32),
        "items": ([users, size, len(schema.item_fields)], np.int32),
        "history": ([*history, len(schema.fields)], np.int32),
        "history_length": (history[:2], np.int32),
        "history_label": (history, np.int32),
        "history_timestamp": (history, np.int64),
    }


def warm_up_requests(
    description: ModelDescription,
) -> list[tuple[str, dict[str, Array], tuple[str, ...]]]:
    """A call of each signature that a request goes through, and the outputs that it asks for."""
    keys = _request_key_inputs(description, 1).items()
    inputs = rank_inputs(description, 1, _WARM_UP_CANDIDATES).items()
    return [
        (REQUEST_KEYS, {n: np.full(s, "1", t) for n, (s, t) in keys}, ("keys", "item_keys")),  # type: ignore[arg-type]
        (RANK, {name: np.ones(*spec) for name, spec in inputs}, ("ctr",)),  # type: ignore[arg-type]
    ]


def _request_key_inputs(description: ModelDescription, size: int | None = None) -> Inputs:
    """Whole `events`, and candidates that come as ids alone."""
    return {
        "events": ([size, size, len(description.events.fields)], object),
        "domain": ([size], object),
        "item_id": ([size, size], object),
    }
