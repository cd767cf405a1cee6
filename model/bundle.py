"""The bundled SavedModel: a version with its tables inside, for TF Serving on its own.

It does in TensorFlow what the service does before it calls the dense model.
"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from a2dcdr.data_tools.cells import PADDING
from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.table import Table
from a2dcdr.errors import UserError
from a2dcdr.model import ranking_graph
from a2dcdr.model.export import Tensors, save
from a2dcdr.model.features import event_keys
from a2dcdr.model.signatures import RANK, Inputs
from a2dcdr.model.trainer import load_network
from a2dcdr.model.upgrade import upgraded
from a2dcdr.model.version import Version
from a2dcdr.object_store import on_disk

WITH_FEATURES = "with_features"


def export_bundle(root: str | Path, out: str | Path, version: int | None = None) -> Path:
    """Writes a version, by default the serving one, into `out`, a TF Serving base path."""
    opened = upgraded(root)
    files = opened.version(version or opened.serving())
    target = on_disk(out) / str(files.number)
    if target.exists():
        raise UserError(f"{target} exists already.")
    bundle = _Bundle(Version(files))
    inputs = {RANK: bundle.inputs(False), WITH_FEATURES: bundle.inputs(True)}
    example: dict[str, Array] = {
        name: np.full([1] * len(shape), "" if kind is object else 1, kind)
        for name, (shape, kind) in inputs[RANK].items()
    } | {"domain": np.array(bundle.schema.domain_names[:1], object)}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
        draft, functions = Path(scratch, "model"), dict.fromkeys(inputs, bundle.rank)
        save(draft, functions, inputs, bundle.weights, [(RANK, example, ["ctr"])])
        rename_durably(draft, target)
    return target


class _Bundle:
    def __init__(self, version: Version) -> None:
        self.schema, self._network = version.schema, load_network(version.files)
        self._limit = version.description.settings.model.history_limit
        self._fallback_keys = version.index.fallback_keys
        self._rows = _variables(version.tables.rows, "values")
        self._items = _variables(version.items, "features")
        self.weights = [*self._network.weights, *self._rows, *self._items]

    def inputs(self, item_features: bool) -> Inputs:
        fields = self.schema.item_fields[: None if item_features else 1]
        past = [*fields, *self.schema.context_fields]
        return {
            "timestamp": ([None], np.int64),
            **{name: ([None], object) for name in self.schema.context_fields},
            **{name: ([None, None], object) for name in fields},
            **{f"history_{name}": ([None, None], object) for name in past},
            **{f"history_{name}": ([None, None], np.int64) for name in ("timestamp", "label")},
        }

    def rank(self, inputs: Tensors) -> Tensors:
        tidy = {name: _trimmed(values) for name, values in inputs.items()}
        each = tf.TensorSpec([None], tf.float32)
        return {"ctr": tf.map_fn(self._rank_one, tidy, fn_output_signature=each)}

    def _rank_one(self, user: Tensors) -> tf.Tensor:
        schema, split = self.schema, len(self.schema.item_fields)
        history = {
            n.removeprefix("history_"): v for n, v in user.items() if n.startswith("history_")
        }
        visible = tf.not_equal(history["item_id"], "") & (history["timestamp"] < user["timestamp"])
        history = {name: tf.boolean_mask(values, visible) for name, values in history.items()}
        # A last candidate of padding carries the context, even if there is no other.
        count = tf.size(user["item_id"]) + 1
        candidates = {n: tf.concat([user[n], [""]], 0) for n in schema.item_fields if n in user}
        candidates |= {name: tf.fill([count], user[name]) for name in schema.context_fields}
        keys, fallbacks, domain = self._keys(candidates)
        past_keys, past_fallbacks, past_domain = self._keys(history)

        both = [tf.concat([keys, past_keys], 0), tf.concat([fallbacks, past_fallbacks], 0)]
        distinct, local = tf.unique(tf.reshape(both[0], [-1]))
        fallback = tf.math.unsorted_segment_max(tf.reshape(both[1], [-1]), local, tf.size(distinct))
        positions, found = _find(self._rows[0], distinct)
        positions = tf.where(found, positions, _find(self._rows[0], fallback)[0])
        local = tf.ensure_shape(tf.reshape(local, tf.shape(both[0])), [None, len(schema.fields)])

        order = _in_order(history, [feature.name for feature in schema.features])
        feeds = [
            tf.boolean_mask(order, tf.gather(past_domain, order) == number)[-self._limit :]
            for number in range(len(schema.domains))
        ]
        slots = tf.stack([tf.pad(feed + 1, [[0, self._limit - tf.size(feed)]]) for feed in feeds])

        def laid_out(values: tf.Tensor) -> tf.Tensor:
            padded = tf.pad(values, [[1, 0]] + [[0, 0]] * (len(values.shape) - 1))
            return tf.gather(padded, tf.ensure_shape(slots, [len(feeds), self._limit]))

        inputs = {
            "domain": domain[0],
            "timestamp": user["timestamp"],
            "rows": tf.gather(self._rows[1], positions),
            "context": local[0, split:],
            "items": tf.gather(local, tf.range(count))[:, :split],
            "history": laid_out(tf.gather(local, tf.range(count, tf.shape(local)[0]))),
            "history_length": tf.stack([tf.size(feed) for feed in feeds]),
            "history_label": laid_out(tf.cast(history["label"] == 1, tf.int32)),
            "history_timestamp": laid_out(history["timestamp"]),
        }
        ctr = ranking_graph.rank(self._network, {n: v[None] for n, v in inputs.items()})["ctr"][0]
        return tf.where(user["item_id"] == "", 0.0, ctr[:-1])

    def _keys(self, events: Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each event's keys, its fields' fallback keys, and the number of its domain."""
        schema, split = self.schema, len(self.schema.item_fields)
        is_domain = tf.equal(events["domain"][:, None], schema.domain_names)
        known = tf.Assert(
            tf.reduce_all(tf.reduce_any(is_domain, 1)),
            [f"The model knows the domains {' and '.join(schema.domain_names)}."],
        )
        with tf.control_dependencies([known]):
            domain = tf.argmax(tf.cast(is_domain, tf.int32), 1, tf.int32)
        blank = tf.fill(tf.shape(domain), "")
        keys = event_keys(schema, {name: events.get(name, blank) for name in schema.fields})
        if split > 1:
            positions, wanted = _find(self._items[0], keys[:, 0])
            if schema.item_fields[1] in events:
                wanted &= self._network.has_skips(domain) == 0
            features = tf.where(
                wanted[:, None], tf.gather(self._items[1], positions), keys[:, 1:split]
            )
            keys = tf.concat([keys[:, :1], features, keys[:, split:]], 1)
        return keys, tf.gather(self._fallback_keys, domain), domain


def _trimmed(values: tf.Tensor) -> tf.Tensor:
    """As a log's cells are. `tf.strings.strip` takes off other characters than these."""
    if values.dtype != tf.string:
        return values
    return tf.strings.regex_replace(values, f"^[{PADDING}]+|[{PADDING}]+$", "")


def _variables(table: Table, column: str) -> list[tf.Variable]:
    """Variables, as a graph's constants may hold only 2 GB."""
    parts = zip(*table.scan(column), strict=True)
    return [tf.Variable(np.concatenate(pieces), trainable=False) for pieces in parts]


def _find(ordered: tf.Variable, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    among = ordered.value()
    positions = tf.minimum(tf.searchsorted(among, keys), among.shape[0] - 1)
    return positions, tf.gather(among, positions) == keys


def _in_order(events: Tensors, features: list[str]) -> tf.Tensor:
    """Orders events as timelines do: by time, then by their contents.

    TensorFlow cannot compare strings, so this sorts them seven bytes at a time, from the end.
    """
    parts = [events["item_id"], tf.as_string(events["label"])]
    texts = tf.strings.join([*parts, *(events[n] for n in features if n in events)], "\0")
    words = tf.reduce_max(tf.concat([tf.strings.length(texts), [0]], 0)) // 7 + 1
    scale = tf.constant([256**power for power in range(6, -1, -1)], tf.int64)

    def by(values: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
        return tf.gather(order, tf.math.top_k(-tf.gather(values, order), tf.size(order)).indices)

    def by_word(word: tf.Tensor, order: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        start = tf.minimum(7 * word, tf.strings.length(texts))
        letters = tf.strings.substr(texts, start, tf.fill(tf.shape(start), 7))
        digits = tf.cast(tf.io.decode_raw(letters, tf.uint8, fixed_length=7), tf.int64)
        return word - 1, tf.ensure_shape(by(tf.reduce_sum(digits * scale, 1), order), [None])

    order = tf.while_loop(lambda word, _: word >= 0, by_word, (words - 1, tf.range(tf.size(texts))))
    return by(events["timestamp"], order[1])
