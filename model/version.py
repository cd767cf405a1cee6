import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.errors import StoreError
from a2dcdr.model.batches import Batch
from a2dcdr.model.dense_model import Dense, DenseModel
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.features import blank_events
from a2dcdr.model.row_index import RowIndex
from a2dcdr.model.signatures import KEYS, TIMELINES
from a2dcdr.model.tables import Tables


class Version:
    """One version's dense model with its own tables, opened for scoring."""

    def __init__(self, files: VersionFiles, dense: Dense | None = None) -> None:
        self.files, self.stamp = files, files.stamp
        self.description = ModelDescription.read(files.description)
        self.schema = self.description.events
        self.tables = Tables.of(files)
        self.items = self.tables.items
        self.dense = dense or DenseModel(files.dense)
        self.index = RowIndex(self.tables.rows, self.fallback_keys())

    def fallback_keys(self) -> Array:
        """Also checks that the dense model is the one that was trained with these tables."""
        found = self.dense.run(KEYS, self._events(blank_events(self.schema)), ("keys", "stamp"))
        if found["stamp"][0] != self.stamp:
            raise StoreError(f"{self.dense} is not the model that goes with {self.files.folder}.")
        return found["keys"]

    @property
    def curves(self) -> list[dict[str, Any]]:
        """Each epoch's losses and validation figures."""
        return json.loads(self.files.curves.read_bytes())

    def keys(self, columns: Mapping[str, Array]) -> Array:
        """The feature step, as this version was exported with it."""
        return self.dense.run(KEYS, self._events(columns), ("keys",))["keys"]

    def predict(
        self, rows: Array, batch: Batch, outputs: tuple[str, ...] = ("logits", "negative_logits")
    ) -> dict[str, Array]:
        values = self.tables.rows.take("values", rows)
        return self.dense.run(TIMELINES, {"rows": values, **batch._asdict()}, outputs)

    def _events(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        return {"events": np.stack([columns[field] for field in self.schema.fields], axis=1)}
