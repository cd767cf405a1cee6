"""Where the weights and the rows live, and who takes the steps: on one machine."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from a2dcdr.model.batches import KeyedTimelines

Terms = Mapping[str, Any]


class Strategy:
    """One device, which takes each step as it comes.

    `distribution` places the dense weights. The rows are dealt among `row_devices`.
    """

    def __init__(self, distribution: Any = None, row_devices: Sequence[str] = ("",)) -> None:
        self.distribution = distribution or tf.distribute.get_strategy()
        self.row_devices = row_devices

    @property
    def replicas(self) -> int:
        """The devices that share each step's events."""
        return self.distribution.num_replicas_in_sync

    def start(self, step: Any, inputs: object) -> list[Terms]:
        """Starts a step. Returns the results of the steps that have ended since the last call."""
        return [step(inputs)]

    def finish(self) -> list[Terms]:
        """Waits for the steps that are under way, and returns their results."""
        return []

    def explaining_failures(self) -> AbstractContextManager[None]:
        return nullcontext()


def mirrored() -> Strategy:
    """Each GPU has a copy of the dense weights. The rows stay in the host's larger memory, once."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Strategy(tf.distribute.MirroredStrategy([device.name for device in devices]), ["/CPU:0"])


def shared(timelines: KeyedTimelines, replicas: int) -> list[KeyedTimelines]:
    """Divides a step's scored events evenly, so that steps and schedules are as on one device.

    A timeline at a boundary goes to both replicas, and each scores some of its events.
    """
    if replicas == 1:
        return [timelines]
    scored = np.flatnonzero(timelines.scored)
    parts: list[KeyedTimelines] = []
    # The network cannot take an empty batch, so a handful of events are repeated.
    for events in np.array_split(np.resize(scored, max(len(scored), replicas)), replicas):
        own = np.zeros_like(timelines.scored)
        own[events] = True
        parts.extend(timelines.scoring(own).groups(len(events)))
    return parts


def replica_number() -> int:
    """Of the replica whose part of a step is being traced."""
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))
