"""One version at work: a call's tensors, through the store and the dense model, to its answer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from a2dcdr import protocol
from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.root import VersionFiles
from a2dcdr.embedding_store.store import Store
from a2dcdr.model.dense_model import Dense, DenseModel
from a2dcdr.model.signatures import RANK, warm_up_requests
from a2dcdr.model.version import Version
from a2dcdr.serving.catalogue import Catalogue
from a2dcdr.serving.refusal import Refusal, time_left
from a2dcdr.serving.request import decode, signatures
from a2dcdr.serving.tensors import Tensor
from a2dcdr.serving.visits import Visit, Visits

_NO_CANDIDATE = np.array([b""], object)
_TOP_K = 10
_SPARE = 16  # Items just below the top are scored again too, in case rounding put them there.


class Engine:
    """Safe across threads. `scratch` is a folder that other processes' engines may share.

    `counted` is told how many candidates each user had, and how many of them had no row.
    """

    def __init__(
        self,
        files: VersionFiles,
        store: Store,
        scratch: Path,
        dense: Dense | None = None,
        counted: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        store.check(files.stamp)  # A failed load is tried again, so the cheap check comes first.
        self.version = version = Version(files, dense or DenseModel(files.dense, inline=True))
        self.store, self._counted = store, counted
        self.signatures = signatures(version.schema)
        self.catalogue = Catalogue(version, scratch)
        self._visits = Visits(version, store)
        for warm_up in warm_up_requests(version.description):
            version.dense.run(*warm_up)
        version.items.warm("features")
        store.warm(version.tables.rows)

    def check(self) -> None:
        """Raises unless the store and the dense model are there, and are this version's."""
        self.store.check(self.version.stamp)
        self.version.fallback_keys()

    def call(self, signature: str, tensors: Mapping[str, Tensor]) -> dict[str, Array]:
        if signature not in self.signatures:
            raise Refusal(
                "FAILED_PRECONDITION", f"The signatures are {', '.join(self.signatures)}."
            )
        request = decode(tensors, self.signatures[signature], self.version.description)
        if signature == protocol.RECORD:
            return {"timestamp": self._visits.record(request)}
        answers, outputs = [], tuple(self.signatures[signature].outputs)
        for number in range(len(request["user_id"])):
            time_left(0)
            user = {name: values[number] for name, values in request.items()}
            if signature == protocol.RECOMMEND:
                answers.append(self._recommend(user, int(np.max(request.get("top_k", _TOP_K)))))
            else:
                answers.append(self._rank(user, outputs))
        return {name: np.stack([answer[name] for answer in answers]) for name in outputs}

    def _rank(self, user: Mapping[str, Any], outputs: tuple[str, ...]) -> dict[str, Array]:
        """Padding gets zeros."""
        candidates = user["item_id"]
        if not len(candidates):
            user = {
                n: value for n, value in user.items() if n not in self.version.schema.item_fields
            }
        visit = self._visits.visit(user, candidates if len(candidates) else _NO_CANDIDATE)
        inputs, _, unknown = self._inputs(visit)
        filled = (
            visit.items[: len(candidates), 0] != self.version.index.fallback_keys[visit.domain, 0]
        )
        self._counted(int(filled.sum()), unknown)
        found = self.version.dense.run(RANK, inputs, outputs)
        answer = {
            name: (values[0, : len(candidates)].T * filled).T for name, values in found.items()
        }
        if "contributions" in answer:
            terms = answer["contributions"]  # A model of one domain has none from the other.
            answer["contributions"] = np.pad(terms, [(0, 0), (3 - terms.shape[1], 0)])
            answer["track_record"] = answer["track_record"][:, [1 - visit.domain, visit.domain]]
        return answer

    def _recommend(self, user: Mapping[str, Any], width: int) -> dict[str, Array]:
        version, count = self.version, int(user.get("top_k", _TOP_K))
        visit = self._visits.visit(user, _NO_CANDIDATE)
        inputs, keys, _ = self._inputs(visit)
        found = version.dense.run(RANK, inputs, ("directions", "offsets", "value_record"))
        seen = {event[2] for event in visit.earlier if event[1] == user["domain"]}
        encoded = {name: values[0] for name, values in found.items()}
        best = self.catalogue.best(visit.domain, encoded, keys, count + _SPARE + len(seen))
        ids = version.items.take("id", version.items.find(best[:, 0])[0])
        fresh = np.flatnonzero([item not in seen for item in ids])[: count + _SPARE]

        answer = {"item_id": np.full(width, b"", object), "ctr": np.zeros(width, np.float32)}
        if len(fresh):
            inputs = self._inputs(visit._replace(items=best[fresh]))[0]
            ctr = version.dense.run(RANK, inputs, ("ctr",))["ctr"][0, : len(fresh)]
            top = np.argsort(-ctr, kind="stable")[:count]
            answer["item_id"][: len(top)], answer["ctr"][: len(top)] = ids[fresh[top]], ctr[top]
        return answer

    def _inputs(self, visit: Visit) -> tuple[dict[str, Array], Array, int]:
        """The dense model's inputs, the distinct keys, and how many candidates have no row."""
        index, split = self.version.index, visit.items.shape[1]
        parts = (visit.context, visit.items.ravel(), visit.past.ravel())
        keys, local = np.unique(np.concatenate(parts), return_inverse=True)
        local = local.astype(np.int32)
        context, items = local[: len(parts[0])], local[len(parts[0]) : len(local) - len(parts[2])]
        items = items.reshape(visit.items.shape)
        past = local[len(local) - len(parts[2]) :].reshape(visit.past.shape)
        filled = np.arange(max(1, visit.past_length.max())) < visit.past_length[:, None]

        positions, found = index.table.find(keys)
        stored, unknown = keys, 0
        if not found.all():
            fallbacks = index.fallback_keys
            stored = np.empty_like(keys)
            stored[context] = fallbacks[visit.domain, split:]
            stored[items] = fallbacks[visit.domain, :split]
            stored[past] = fallbacks[np.nonzero(filled)[0]]
            stored[found] = keys[found]
            positions[~found] = index.table.find(stored[~found])[0]
            unknown = len(items) - int(found[items[:, 0]].sum())

        def padded(values: Array, dtype: type) -> Array:
            block: Array = np.zeros((1, *filled.shape, *values.shape[1:]), dtype)
            block[0, filled] = values
            return block

        inputs: dict[str, Array] = {
            "domain": np.array([visit.domain], np.int32),
            "timestamp": np.array([visit.timestamp], np.int64),
            "rows": self.store.rows(index.table, stored, positions)[None],
            "context": context[None],
            "items": items[None],
            "history": padded(past, np.int32),
            "history_length": visit.past_length[None],
            "history_label": padded(visit.past_label, np.int32),
            "history_timestamp": padded(visit.past_timestamp, np.int64),
        }
        return inputs, keys, unknown
