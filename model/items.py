"""The catalogue after the feature step.

It is a table under the items' keys. A row holds the item's domain, then its features' keys.
"""

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import domain_numbers
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.features import event_keys, text_columns


def item_table(schema: EventSchema, catalogue: pa.Table) -> Table:
    keys = event_keys(schema, text_columns(schema, catalogue)).numpy()
    item_keys, rows = np.unique(keys[:, 0], return_index=True)
    domain = domain_numbers(catalogue["domain"], schema.domain_names)
    return Table(item_keys, np.column_stack([domain, keys[:, 1 : len(schema.item_fields)]])[rows])


def items_of(items: Table, domain: int) -> Array:
    """The keys of a domain's items, [items, item fields]."""
    chosen = items.values[:, 0] == domain
    return np.column_stack([items.keys[chosen], items.values[chosen, 1:]])


def with_known_features(
    items: Table,
    schema: EventSchema,
    keys: Array,
    domain: Array | int,
    absent: Array | bool = False,
) -> Array:
    """Gives events the catalogue's item features where `absent`, [item fields], says so.

    In a domain without skips they always get them. Its sampled negatives have no others, so a value
    that changes over time would otherwise mark the positives.
    """
    wanted = np.isin(domain, schema.without_skips)[..., None] | absent
    if len(schema.item_fields) == 1 or not np.any(wanted):
        return keys
    positions, found = items.find(keys[:, 0])
    known = np.column_stack([keys[:, 0], items.values[positions, 1:]])
    logged, context = np.hsplit(keys, [len(schema.item_fields)])
    return np.hstack([np.where(found[:, None] & wanted, known, logged), context])
