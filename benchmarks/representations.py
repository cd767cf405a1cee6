"""Whether the auxiliary losses do what they claim, measured on the test day's users."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from a2dcdr.data_tools.ragged import Array, to_offsets
from a2dcdr.data_tools.timelines import cut, in_order
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.batches import make_batch
from a2dcdr.model.losses import squared_mmd
from a2dcdr.model.trainer import load_network
from a2dcdr.model.version import Version
from a2dcdr.steps.in_process import keyed
from a2dcdr.times import to_milliseconds

_USERS = 2000


def measure(root: Path, events: pa.Table) -> tuple[float, float]:
    """The distance between the domains' encompassing representations, as squared MMD, and the
    dependence between encompassing and specific ones, as linear CKA, which no loss trains on.
    """
    files = Root(root).version(1)
    version, network = Version(files), load_network(files)
    schema, settings = version.schema, version.description.settings
    assert settings.eval_since
    limit, since = settings.model.history_limit, to_milliseconds(settings.eval_since)
    timelines = keyed(
        schema, cut(in_order([events], []), schema.domain_names, limit, since)[:_USERS]
    )
    negatives = np.zeros((2, 0, len(schema.item_fields)), np.int32)
    positions = version.index.positions(timelines.keys, timelines.domain)
    rows, batch = make_batch(timelines, positions, negatives, limit)
    values = version.tables.rows.take("values", rows).astype(np.float32)
    states = network(values, tf.nest.map_structure(tf.constant, batch)).states

    last = batch.slot[to_offsets(timelines.scored)[timelines.offsets[1:]] - 1]
    in_both = last[(batch.end > batch.start).reshape(2, -1)[:, last].all(axis=0)]
    users = states.numpy().reshape(2, 2, -1, settings.model.width)[:, :, in_both]
    distance = float(squared_mmd(users[0, 0], users[1, 0]))
    return distance, float(np.mean([_linear_cka(*pair) for pair in users]))


def _linear_cka(first: Array, second: Array) -> float:
    first, second = first - first.mean(0), second - second.mean(0)
    norm = np.linalg.norm
    return float(norm(first.T @ second) ** 2 / (norm(first.T @ first) * norm(second.T @ second)))
