"""Scores a domain's whole catalogue, from item vectors that are encoded once for each version."""

import fcntl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.dense_model import DenseModel
from a2dcdr.model.items import items_of
from a2dcdr.model.signatures import CATALOGUE, ITEM_VECTORS
from a2dcdr.model.version import Version

_CHUNK = 16_384
_BLOCK = 256


class _Encoded(NamedTuple):
    items: Array  # [items, item fields], keys
    vectors: list[Array]  # [width, items] for each chunk
    features: list[tuple[Table, Array]]  # each one's distinct keys, and which each item has


class Catalogue:
    """The vectors lie in a file of `scratch`, which the first process to need them writes.

    They are encoded from the root's own rows and scored in this process, whatever the deployment.
    """

    def __init__(self, version: Version, scratch: Path) -> None:
        self.domains: dict[int, _Encoded] = {}
        self._version, self._scratch, self._lock = version, scratch, threading.Lock()
        self._dense = version.dense

    def best(self, domain: int, user: Mapping[str, Array], keys: Array, count: int) -> Array:
        """The keys of the top items, best first. `user` has the dense model's terms for `keys`."""
        encoded = self.encoded(domain)
        chunks = (
            self._dense.run(CATALOGUE, {**user, "vectors": v}, ("logits",)) for v in encoded.vectors
        )
        logits = np.concatenate([np.zeros(0, np.float32), *(chunk["logits"] for chunk in chunks)])
        # An item's own id has a track record only if the user has seen it.
        for field, (values, codes) in enumerate(encoded.features, 1):
            positions, found = values.find(keys)
            terms = np.zeros(values.size, np.float32)
            terms[positions[found]] = user["value_record"][: len(keys), field][found]
            logits += terms.take(codes)
        peaks = np.maximum.reduceat(logits, np.arange(0, len(logits), _BLOCK))
        floor = np.partition(peaks, -count)[-count] if len(peaks) >= count else -np.inf
        high = np.flatnonzero(logits >= floor)
        return encoded.items[high[np.argsort(-logits[high], kind="stable")[:count]]]

    def encoded(self, domain: int) -> _Encoded:
        with self._lock:
            if not isinstance(self._dense, DenseModel):
                self._dense = DenseModel(self._version.files.dense, inline=True)
            if domain not in self.domains:
                items = items_of(self._version.items, domain)
                distinct = (np.unique(keys, return_inverse=True) for keys in items.T[1:])
                features = [(Table.of(keys), codes) for keys, codes in distinct]
                self.domains[domain] = _Encoded(items, self._vectors(items, domain), features)
            return self.domains[domain]

    def release(self) -> None:
        """A call that is still running keeps its mapping of the file."""
        self.domains = {}
        for path in self._scratch.glob(f"vectors-{self._version.stamp}-*"):
            path.unlink(missing_ok=True)

    def _vectors(self, items: Array, domain: int) -> list[Array]:
        version = self._version
        shape = len(items), version.description.settings.model.width
        if not len(items):
            return []
        with (self._scratch / f"vectors-{version.stamp}-{domain}").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if file.seek(0, 2) != shape[0] * shape[1] * 4:
                file.truncate(0)
                for start in range(0, len(items), _CHUNK):
                    positions = version.index.positions(items[start : start + _CHUNK], domain)
                    used, local = np.unique(positions, return_inverse=True)
                    rows = version.tables.rows.take("values", used)
                    inputs = {"rows": rows, "items": local.reshape(positions.shape)}
                    file.write(self._dense.run(ITEM_VECTORS, inputs, ("vectors",))["vectors"].data)
                file.flush()
            fcntl.flock(file, fcntl.LOCK_UN)  # The mapping would keep the lock alive.
            mapped = np.asarray(np.memmap(file, np.float32, "r", shape=shape))
        return [mapped[i : i + _CHUNK].reshape(shape[1], -1) for i in range(0, len(items), _CHUNK)]
