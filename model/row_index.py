import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.table import Table
from a2dcdr.errors import StoreError


class RowIndex:
    """Finds each key's row in a table, or else its field's fallback row."""

    def __init__(self, table: Table, fallback_keys: Array) -> None:
        self.table = table
        self.fallback_keys = fallback_keys  # [domains, fields]
        self.fallbacks, found = table.find(fallback_keys)
        if not found.all():
            raise StoreError("The embedding table lacks this model's fallback rows.")

    def positions(self, keys: Array, domain: Array | int) -> Array:
        """Takes keys, [events, fields] or [events, item fields], and each event's domain."""
        positions, found = self.table.find(keys)
        return np.where(found, positions, self.fallbacks[domain, : keys.shape[1]]).astype(np.int32)
