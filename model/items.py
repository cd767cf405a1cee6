"""The catalogue after the feature step: a table under the items' keys."""

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import domain_numbers
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.features import blank_events, event_keys, text_columns


def with_catalogue(items: Table, schema: EventSchema, catalogue: pa.Table) -> Table:
    """Of an item's old and new value, the later one holds, unless it is missing."""
    keys = event_keys(schema, text_columns(schema, catalogue)).numpy()
    item_keys, rows = np.unique(keys[:, 0], return_index=True)
    catalogue, split = catalogue.take(rows), len(schema.item_fields)
    features, as_of = keys[rows, 1:split], catalogue["@as_of"].to_numpy().copy()

    positions, known = items.find(item_keys)
    old, old_as_of = (items.take(name, positions[known]) for name in ("features", "as_of"))
    missing = event_keys(schema, blank_events(schema)).numpy()[0, 1:split]
    older = (as_of[known] < old_as_of)[:, None] & (old != missing)
    features[known] = np.where(older | (features[known] == missing), old, features[known])
    as_of[known] = np.maximum(as_of[known], old_as_of)
    return items.updated(
        item_keys,
        domain=domain_numbers(catalogue["domain"], schema.domain_names).astype(np.int8),
        id=catalogue["item_id"].cast(pa.binary()).to_numpy(),
        features=features,
        as_of=as_of,
    )


def items_of(items: Table, domain: int) -> Array:
    """The keys of a domain's items, [items, item fields], sorted by the first."""
    return np.concatenate(
        [
            np.column_stack([keys, features])[domains == domain]
            for keys, domains, features in items.scan("domain", "features")
        ]
    )


def with_known_features(
    items: Table,
    schema: EventSchema,
    keys: Array,
    domain: Array | int,
    absent: Array | bool = False,
) -> Array:
    """Gives events the catalogue's item features where `absent`, [item features], says so.

    In a domain without skips they always get them. Its sampled negatives have no others, so a value
    that changes over time would otherwise mark the positives.
    """
    no_skips = np.array([not each.has_skips for each in schema.domains])
    wanted, split = no_skips[domain][..., None] | absent, len(schema.item_fields)
    if split == 1 or not wanted.any():
        return keys
    positions, found = items.find(keys[:, 0])
    keys = keys.copy()
    np.copyto(keys[:, 1:split], items.take("features", positions), where=found[:, None] & wanted)
    return keys
