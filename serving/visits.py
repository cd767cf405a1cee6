"""One user's part of a request, with its history, turned into keys."""

import bisect
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import unknown_domain
from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.histories import Event
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import UserError
from a2dcdr.model.items import with_known_features
from a2dcdr.model.signatures import REQUEST_KEYS
from a2dcdr.model.version import Version
from a2dcdr.serving.refusal import time_left
from a2dcdr.times import DAY, present

_LAST_KNOWN = b"\xfe"  # Stands for an item feature that an event came without. No text is this.
_LABELS = {0: b"0", 1: b"1"}


class Visit(NamedTuple):
    domain: int
    timestamp: int
    context: Array  # [context fields], keys
    items: Array  # [candidates, item fields], keys
    past: Array  # [events, fields], keys: each domain's in turn, oldest first
    past_length: Array  # [domains]
    past_label: Array
    past_timestamp: Array
    earlier: list[Event]  # all before `timestamp`, also beyond the history limit


class Visits:
    def __init__(self, version: Version, store: Store) -> None:
        self._version, self._store, self._schema = version, store, version.schema
        self._settings = version.description.settings
        self._domains = {name.encode(): i for i, name in enumerate(self._schema.domain_names)}
        self._features = [feature.name for feature in self._schema.features]
        stored = [*histories.COLUMNS, *self._features]
        self._order = [stored.index(field) for field in self._schema.fields]

    def visit(self, request: Mapping[str, Any], candidates: Array) -> Visit:
        schema, split = self._schema, len(self._schema.item_fields)
        domain = self._domain(request["domain"])
        # One past the present, so that an event recorded in this millisecond is earlier.
        now = int(request.get("timestamp") or present() + 1)
        events, whole = self._history(request)
        events = events[: bisect.bisect_left(events, (histories.time_text(now),))]
        feeds = histories.by_domain(events, self._settings.model.history_limit)
        lengths = np.array([len(feeds.get(name, ())) for name in self._domains], np.int32)
        values = chain.from_iterable(chain.from_iterable(feeds.get(n, ()) for n in self._domains))
        past = np.fromiter(values, object).reshape(-1, len(histories.COLUMNS) + len(self._features))

        # The history, the request's context and the candidates go through the feature step at once.
        absent = np.array([name not in request for name in schema.item_fields[1:]], bool)
        described = 0 if absent.all() else len(candidates)
        texts = np.full((len(past) + 1 + described, len(schema.fields)), b"", object)
        texts[: len(past)] = past[:, self._order]
        texts[len(past), split:] = [request.get(name, b"") for name in schema.context_fields]
        for number in np.flatnonzero(~absent) + 1:
            texts[len(past) + 1 :, number] = request[schema.item_fields[number]]
        left_out: Array | bool = False
        if not whole:
            left_out = texts[: len(past), 1:split] == _LAST_KNOWN
            texts[: len(past), 1:split][left_out] = b""
        inputs = {
            "events": texts[None],
            "domain": texts[len(past), split, None],
            "item_id": candidates[None],
        }
        found = self._version.dense.run(REQUEST_KEYS, inputs, ("keys", "item_keys"))
        keys = found["keys"][0, : len(texts)]  # TF Serving's batching pads its replies.

        items = np.empty((len(candidates), split), np.int64)
        items[:] = keys[len(past) + 1 :, :split] if described else keys[len(past), :split]
        items[:, 0] = found["item_keys"][0, : len(candidates)]
        past_domain, catalogue = np.repeat(np.arange(len(lengths)), lengths), self._version.items
        return Visit(
            domain,
            now,
            keys[len(past), split:],
            with_known_features(catalogue, schema, items, domain, absent),
            with_known_features(catalogue, schema, keys[: len(past)], past_domain, left_out),
            lengths,
            past[:, 3] == _LABELS[1],
            past[:, 0].astype(np.int64),
            events,
        )

    def record(self, request: dict[str, Array]) -> Array:
        """Checks every event before it stores any. Returns their times."""
        times = request.setdefault("timestamp", np.full(len(request["user_id"]), present()))
        if times.max() > present() + DAY:  # It would push real events out of the history.
            raise UserError(f"timestamp: {times.max()} is more than a day ahead.")
        for name, values in request.items():
            if name in ("user_id", "item_id") and not all(values):
                raise UserError(f"{name}: a value is empty.")
            try:
                b" ".join(values if values.dtype == object else []).decode()
            except UnicodeDecodeError:
                raise UserError(f"{name}: a value is not UTF-8 text.") from None
        by_user: dict[bytes, list[Event]] = {}
        for user, event in zip(request["user_id"], self._events(request, ""), strict=True):
            domain = self._schema.domains[self._domain(event[1])]
            if domain.has_skips and "label" not in request:  # They may well be impressions.
                raise UserError(
                    f'The input label is missing. "{domain.name}" has clicks and skips, so give '
                    "each event a label of 1 or 0."
                )
            if event[3] == _LABELS[0] and not domain.has_skips:
                raise UserError(f'label: the model knows no skips in "{domain.name}".')
            by_user.setdefault(user, []).append(event)
        limit = self._settings.model.history_limit
        seconds = 1 + int(self._settings.retention.history_days * DAY / 1000)
        for user, events in by_user.items():
            time_left(0)
            self._store.record(user, partial(histories.appended, events, limit), seconds)
        return times

    def _history(self, request: Mapping[str, Any]) -> tuple[list[Event], bool]:
        """The events in the order that timelines give them, and whether all have every feature."""
        if "history_item_id" in request:
            return sorted(self._events(request, "history_")), False
        logged, recorded = (
            histories.split(stored, len(self._features))
            for stored in self._store.history(request["user_id"])
        )
        return histories.with_recorded(logged, recorded), not recorded

    def _events(self, request: Mapping[str, Any], prefix: str) -> list[Event]:
        filled = request[f"{prefix}item_id"] != b""
        defaults: dict[str, Any] = dict.fromkeys(histories.COLUMNS, 1) | {
            name: _LAST_KNOWN if name in self._schema.item_fields else b""
            for name in self._features
        }
        times, domains, items, labels, *features = (
            request[prefix + name][filled].tolist()
            if prefix + name in request
            else [default] * int(filled.sum())
            for name, default in defaults.items()
        )
        for name in set(domains):
            self._domain(name)
        if -1 in labels:
            raise UserError(f"{prefix}label: expected 0 or 1.")
        texts = map(histories.time_text, times), domains, items, map(_LABELS.__getitem__, labels)
        return list(zip(*texts, *features, strict=True))

    def _domain(self, name: bytes) -> int:
        if name not in self._domains:
            raise unknown_domain(name.decode(errors="replace"), self._schema.domain_names)
        return self._domains[name]
