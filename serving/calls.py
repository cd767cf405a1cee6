"""What can be asked of a model, in the same words whether it is in this process or on a server."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from a2dcdr import protocol
from a2dcdr.data_tools.cells import LIST_SEPARATOR
from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError

Events = Sequence[Mapping[str, Any]]
T = TypeVar("T", bound="Calls")

_WHOLE_NUMBERS = ("timestamp", "history_timestamp", "label", "history_label", "top_k")
_TERMS = ("other_encompassing", "own_encompassing", "own_specific")


class Calls(ABC):
    @abstractmethod
    def _call(self, signature: str, inputs: dict[str, Array]) -> dict[str, Array]: ...

    @abstractmethod
    def close(self) -> None:
        """Lets go of connections and files. Leaving a `with` block does it too."""

    def predict(
        self, inputs: Mapping[str, Any], signature: str = protocol.RANK
    ) -> dict[str, Array]:
        """Any signature for many users at once, with the tensors as lists or arrays."""
        return self._call(signature, {name: _array(name, value) for name, value in inputs.items()})

    def score(
        self,
        user_id: str,
        domain: str,
        item_ids: Sequence[str],
        *,
        timestamp: int | None = None,
        context: Mapping[str, object] | None = None,
        item_features: Mapping[str, Sequence[object]] | None = None,
        history: Events | None = None,
    ) -> list[float]:
        """Each item's `ctr`, in the order given.

        Args:
            timestamp: The request's time in Unix milliseconds. Default: now.
            context: Context features by name. Default: missing.
            item_features: For each feature named, a value for each item. Default: last known.
            history: Events with `item_id`, `domain`, `timestamp`, `label` and any features.
                Default: the user's stored history.
        """
        inputs = _request(user_id, domain, item_ids, timestamp, context, item_features, history)
        return self.predict(inputs)["ctr"][0].tolist()

    def rank(
        self, user_id: str, domain: str, item_ids: Sequence[str], **options: Any
    ) -> list[tuple[str, float]]:
        """The items with their `ctr`, best first. Takes the options of `score`."""
        scores = self.score(user_id, domain, item_ids, **options)
        return sorted(zip(item_ids, scores, strict=True), key=lambda pair: -pair[1])

    def explain(
        self, user_id: str, domain: str, item_ids: Sequence[str], **options: Any
    ) -> list[dict[str, Any]]:
        """Each item's `ctr`, and the terms of its logit. Takes the options of `score`."""
        found = self.predict(_request(user_id, domain, item_ids, **options), protocol.EXPLAIN)
        names = ("ctr", *_TERMS, "other_record", "own_record", "bias")
        parts = [found[name][0] for name in ("ctr", "contributions", "track_record", "bias")]
        return [
            {"item_id": item, **dict(zip(names, terms, strict=True))}
            for item, terms in zip(item_ids, np.column_stack(parts).tolist(), strict=True)
        ]

    def recommend(
        self, user_id: str, domain: str, k: int = 10, **options: Any
    ) -> list[tuple[str, float]]:
        """The best `k` of the domain's catalogue that are not in the user's history.

        Takes `timestamp`, `context` and `history`, as `score` does.
        """
        inputs = _request(user_id, domain, None, **options) | {"top_k": [k]}
        found = self.predict(inputs, protocol.RECOMMEND)
        pairs = zip(found["item_id"][0], found["ctr"][0].tolist(), strict=True)
        return [(item.decode(), ctr) for item, ctr in pairs if item]

    def record(self, events: Events) -> None:
        """Adds events to their users' stored histories. They have a log's columns."""
        if events:
            names = {"user_id", "item_id", "domain"}.union(*events)
            self.predict(
                {n: [_cell(event.get(n)) for event in events] for n in names}, protocol.RECORD
            )

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _request(
    user_id: str,
    domain: str,
    item_ids: Sequence[str] | None,
    timestamp: int | None = None,
    context: Mapping[str, object] | None = None,
    item_features: Mapping[str, Sequence[object]] | None = None,
    history: Events | None = None,
) -> dict[str, Any]:
    if isinstance(item_ids, str):
        raise UserError("Expected a list of item ids, got one string.")
    inputs: dict[str, Any] = {"user_id": user_id, "domain": domain}
    inputs |= {name: _cell(value) for name, value in (context or {}).items()}
    inputs |= {name: list(map(_cell, values)) for name, values in (item_features or {}).items()}
    optional = {"item_id": item_ids, "timestamp": timestamp}
    inputs |= {name: value for name, value in optional.items() if value is not None}
    if history is not None:
        names = {"item_id", "domain", "timestamp"}.union(*history) - {"user_id"}
        inputs |= {
            f"history_{name}": [_cell(event.get(name)) for event in history] for name in names
        }
    return {name: [value] for name, value in inputs.items()}


def _cell(value: Any) -> Any:
    """Closing a list with the separator keeps a lone value from being split."""
    return (
        "".join(f"{each}{LIST_SEPARATOR}" for each in value)
        if isinstance(value, list | tuple)
        else value
    )


def _array(name: str, nested: Any) -> Array:
    given = np.array(nested, object)
    values = given.ravel().tolist()
    if name in _WHOLE_NUMBERS:
        try:
            if any(int(value) != float(value) for value in values):
                raise ValueError
            return np.array(list(map(int, values)), np.int64).reshape(given.shape)
        except (TypeError, ValueError, OverflowError):
            raise UserError(f"{name}: expected a whole number in every value.") from None
    try:
        texts = list(map(str.encode, values))
    except TypeError:
        texts = [_text(name, value) for value in values]
    return np.fromiter(texts, object, len(texts)).reshape(given.shape)


def _text(name: str, value: object) -> bytes:
    if isinstance(value, list | tuple):
        raise UserError(f'{name}: expected lists of one length. Pad them with "".')
    return value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
