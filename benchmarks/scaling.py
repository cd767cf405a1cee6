"""How training's cost grows with the table's rows."""

import time

import numpy as np

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.schema import Domain, EventSchema
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.batches import KeyedTimelines
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.row_index import RowIndex
from a2dcdr.model.sampler import Sampler
from a2dcdr.model.tables import Tables
from a2dcdr.model.trainer import Trainer
from a2dcdr.model.working_set import WorkingSet
from benchmarks.runs import arguments

_STEPS = 800
_USERS, _EVENTS = 64, 1024


def main() -> None:
    arguments(__doc__, data=False)
    print_table([{"rows": rows, "ms a step": _step_time(rows)} for rows in (10**5, 10**7)])


def _step_time(rows: int) -> float:
    """The mean, with lookups, for batches whose items are spread evenly over the whole table."""
    random = np.random.default_rng(0)
    keys = np.unique(random.integers(-(2**63), 2**63, rows))
    index = RowIndex(Table.of(keys, count=np.full(len(keys), 100)), keys[:4].reshape(2, 2))
    schema = EventSchema(domains=[Domain(name=name, has_skips=True) for name in "ab"])
    description = ModelDescription(
        events=schema, settings=a2dcdr.Settings(), longest_gap=10**9, time_of_day=True
    )
    trainer = Trainer(description, len(keys))
    sampler = Sampler(
        description, WorkingSet(Tables(*[index.table] * 3), keys, keys, index, [], 0, 1.0)
    )
    seconds = []
    for _ in range(2 * _STEPS):
        domain, label = random.integers(0, 2, (2, _EVENTS))
        events = {"domain": domain, "label": label, "scored": np.ones(_EVENTS)}
        events["keys"] = np.column_stack([random.choice(keys, _EVENTS), keys[2 * domain + 1]])
        events["timestamp"] = np.arange(_EVENTS) * 60_000
        timelines = KeyedTimelines.of(np.arange(0, _EVENTS + 1, _EVENTS // _USERS), events)
        start = time.perf_counter()
        trainer.step(sampler.step(timelines, random))
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.mean(seconds[_STEPS:]))


if __name__ == "__main__":
    main()
