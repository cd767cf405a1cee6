"""From a request's ids to scores: the history, the rows, then the dense model."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import unknown_domain
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.model.items import with_known_features
from a2dcdr.model.signatures import RANK, warm_up_requests
from a2dcdr.model.version import Version

_Event = tuple[Any, ...]  # timestamp, domain, item_id, label, then the features


class Ranker:
    """Scores requests with a root's serving version. Safe across threads."""

    def __init__(self, root: Root) -> None:
        self.number = root.serving()
        self._version = version = Version(root.version(self.number))
        self._histories = root.histories
        self.schema = version.schema
        self._domains = {name.encode(): i for i, name in enumerate(self.schema.domain_names)}
        self._features = [feature.name for feature in self.schema.features]
        self._limit = version.description.settings.model.history_limit
        self._histories.read(b"", [])  # A damaged store should stop the start, not each request.
        for signature, inputs in warm_up_requests(version.description):
            version.dense.run(signature, inputs)

    def score(self, request: Mapping[str, Array]) -> Array:
        """Takes what `decode` gives. Returns `ctr`, [users, candidates], with 0 for padding."""
        users = [
            self._dense_inputs({name: values[user] for name, values in request.items()})
            for user in range(len(request["user_id"]))
        ]
        inputs = {name: np.stack([user[name] for user in users]) for name in users[0]}
        if not request["item_id"].size:
            return np.zeros(request["item_id"].shape, np.float32)
        return self._version.dense.run(RANK, inputs)["ctr"] * (request["item_id"] != b"")

    def _dense_inputs(self, request: Mapping[str, Any]) -> dict[str, Array]:
        schema, limit = self.schema, self._limit
        domain = self._domain(request["domain"])
        now = request.get("timestamp", time.time_ns() // 1_000_000)
        feeds = self._history(request, now)
        events = [event for feed in feeds for event in feed]
        history = np.array(events, object).reshape(len(events), 4 + len(self._features))
        past = dict(
            zip(
                ["timestamp", "domain", "item_id", "label", *self._features], history.T, strict=True
            )
        )
        lengths = np.array([len(feed) for feed in feeds], np.int32)

        # The history, the candidates and the request's context go through the feature step at once.
        candidates = slice(len(events), -1)
        columns = {}
        for field in schema.fields:
            columns[field] = column = np.full(
                len(events) + len(request["item_id"]) + 1, b"", object
            )
            column[: len(events)] = past[field]
            column[candidates if field in schema.item_fields else -1] = request.get(field, b"")
        columns["domain"][candidates] = request["domain"]
        try:
            keys = self._version.keys(columns)
        except tf.errors.InvalidArgumentError:
            numeric = " and ".join(feature.name for feature in schema.features if feature.numeric)
            raise UserError(f'Expected a number or "" in each value of {numeric}.') from None

        filled = np.arange(limit) < lengths[:, None]
        past_domain = np.nonzero(filled)[0]
        past_keys = self._completed(keys[: len(events)], past_domain, request, "history_")
        index, split = self._version.index, len(schema.item_fields)
        item_keys = self._completed(keys[candidates, :split], domain, request, "")

        def padded(values: Array, dtype: type) -> Array:
            block: Array = np.zeros((*filled.shape, *values.shape[1:]), dtype)
            block[filled] = values
            return block

        rows = index.table.values
        return {
            "domain": np.array(domain, np.int32),
            "timestamp": np.array(now, np.int64),
            "context_rows": rows[index.positions(keys[-1:], domain)[0, split:]],
            "item_rows": rows[index.positions(item_keys, domain)],
            "history_rows": padded(rows[index.positions(past_keys, past_domain)], np.float32),
            "context_keys": keys[-1, split:],
            "item_keys": item_keys,
            "history_keys": padded(past_keys, np.int64),
            "history_label": padded(past["label"], np.int32),
            "history_timestamp": padded(past["timestamp"], np.int64),
            "history_length": lengths,
        }

    def _history(self, request: Mapping[str, Any], now: int) -> list[list[_Event]]:
        """Each domain's last events before `now`, in the order that timelines give them."""
        if "history_item_id" in request:
            count = len(request["history_item_id"])
            columns = [
                request.get(f"history_{name}", np.full(count, default, object)).tolist()
                for name, default in [
                    *(("timestamp", 0), ("domain", b""), ("item_id", b""), ("label", 1)),
                    *((name, b"") for name in self._features),
                ]
            ]
            events = [event for event in zip(*columns, strict=True) if event[2]]
        else:
            events = self._histories.read(request["user_id"], self._features)
        feeds: list[list[_Event]] = [[] for _ in self._domains]
        for event in sorted(events):
            if event[3] not in (0, 1):
                raise UserError("history_label: expected 0 or 1.")
            feed = feeds[self._domain(event[1])]
            if event[0] < now:
                feed.append(event)
        return [feed[-self._limit :] for feed in feeds]

    def _domain(self, name: bytes) -> int:
        if name not in self._domains:
            raise unknown_domain(name.decode(errors="replace"), self.schema.domain_names)
        return self._domains[name]

    def _completed(
        self, keys: Array, domain: Array | int, request: Mapping[str, Any], prefix: str
    ) -> Array:
        """Adds the item features that the request left out. A stored history has its own."""
        given = np.array([prefix + field in request for field in self.schema.item_fields])
        return with_known_features(
            self._version.items, self.schema, keys, domain, given[0] & ~given
        )
