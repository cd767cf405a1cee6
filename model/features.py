"""The feature step: an event's logged values to the keys of its embedding rows.

Transform, `fit` and the exported model all call `event_keys`, so they cannot disagree.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from a2dcdr.data_tools.cells import LIST_SEPARATOR
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema, Feature

_SEPARATOR = "\x1f"


def event_keys(schema: EventSchema, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Takes a string column, [events], for each field. Returns int64 keys, [events, fields].

    A key is the FarmHash64 of the value and what it is a value of, so it is the same in every run.
    An item's id is particular to its domain. A feature's values are common to both.
    """

    def named(features: Sequence[Feature]) -> Iterator[tf.Tensor]:
        for feature in features:
            parts = [columns[feature.name]]
            if feature.boundaries is not None:
                parts = [_bucket(parts[0], feature.boundaries)]
            elif feature.slots:
                lists = tf.strings.split(tf.convert_to_tensor(parts[0], tf.string), LIST_SEPARATOR)
                parts = tf.unstack(lists.to_tensor("", shape=[None, feature.slots]), axis=1)
            for values in parts:
                yield tf.strings.join([f"feature{_SEPARATOR}{feature.name}", values], _SEPARATOR)

    names = [
        *named(schema.item_features),
        tf.strings.join(["domain", columns["domain"]], _SEPARATOR),
        *named(schema.context_features),
    ]
    return tf.stack([item_keys(columns["domain"], columns["item_id"]), *map(fingerprint, names)], 1)


def item_keys(domain: tf.Tensor, item_id: tf.Tensor) -> tf.Tensor:
    return fingerprint(tf.strings.join(["item", domain, item_id], _SEPARATOR))


def fingerprint(texts: tf.Tensor) -> tf.Tensor:
    texts = tf.convert_to_tensor(texts, tf.string)
    hashes = tf.bitcast(tf.fingerprint(tf.reshape(texts, [-1])), tf.int64)
    return tf.reshape(hashes, tf.shape(texts))


def _bucket(values: tf.Tensor, boundaries: tuple[float, ...]) -> tf.Tensor:
    missing = tf.equal(values, "")
    numbers = tf.strings.to_number(tf.where(missing, "0", values), tf.float64)
    bucket = tf.searchsorted(tf.constant(boundaries, tf.float64), numbers)
    names = tf.constant([*map(str, range(len(boundaries) + 1)), ""])
    return tf.gather(names, tf.where(missing, len(boundaries) + 1, bucket))


def timeline_features(schema: EventSchema, events: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """All that the model takes from timelines' events, laid end to end."""
    is_domain = tf.equal(tf.expand_dims(events["domain"], 1), schema.domain_names)
    numbers = ["timestamp", "label", "scored"]
    numbers += ["weight"] * ("weight" in events and "weight" not in schema.fields)
    return {
        "keys": event_keys(schema, events),
        "domain": tf.argmax(tf.cast(is_domain, tf.int32), axis=1),
        **{name: tf.convert_to_tensor(events[name]) for name in numbers},
    }


def text_columns(schema: EventSchema, events: pa.Table) -> dict[str, Array]:
    """The input of `event_keys`. A field for which there is no column is missing throughout."""
    blank = np.full(len(events), "", object)
    return {
        field: events[field].to_numpy() if field in events.column_names else blank
        for field in schema.fields
    }


def blank_events(schema: EventSchema) -> dict[str, Array]:
    """One event for each domain with every value missing.

    Their keys are those of the fallback rows, which stand in for missing and unknown values.
    """
    return text_columns(schema, pa.table({"domain": schema.domain_names}))
