from collections.abc import Mapping

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.batches import Batch
from a2dcdr.model.dense_model import DenseModel
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.features import blank_events
from a2dcdr.model.row_index import RowIndex
from a2dcdr.model.signatures import KEYS, TIMELINES


class Version:
    """One version's dense model with its own tables, opened for scoring."""

    def __init__(self, files: VersionFiles) -> None:
        self.description = ModelDescription.read(files.description)
        self.schema = self.description.events
        self.dense = DenseModel(files.dense)
        self.items = Table.open(files.items)
        self.counts = Table.open(files.counts)
        self.index = RowIndex(Table.open(files.rows), self.keys(blank_events(self.schema)))

    def keys(self, columns: Mapping[str, Array]) -> Array:
        """The feature step, as this version was exported with it."""
        events = np.stack([columns[field] for field in self.schema.fields], axis=1)
        return self.dense.run(KEYS, {"events": events})["keys"]

    def predict(self, rows: Array, batch: Batch) -> dict[str, Array]:
        return self.dense.run(TIMELINES, {"rows": self.index.table.values[rows], **batch._asdict()})
