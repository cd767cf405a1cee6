"""The catalogue: each item once, with the last known value of each of its features."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.fold import Fold
from a2dcdr.data_tools.ragged import Array, begins_run, codes
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import domain_numbers


def make_catalogue(tables: Iterable[pa.Table], schema: EventSchema, eval_since: int) -> pa.Table:
    """In a domain without skips, a held-out event's values count only if the item has no others.

    The model trains on that domain's catalogue, and a late value would tell it which items the
    held-out events are of. `@as_of` is the time of the values, negated if they are such late ones.
    """
    features = [feature.name for feature in schema.item_features]

    def merge(pieces: list[pa.Table]) -> pa.Table:
        ordered, rows = _best_rows(pa.concat_tables(pieces), features)
        return ordered.take(np.unique(np.concatenate(rows)))

    fold = Fold(merge)
    for events in filter(len, tables):
        time = events["timestamp"].to_numpy()
        no_skips = np.isin(
            domain_numbers(events["domain"], schema.domain_names), schema.without_skips
        )
        priority = pa.array(np.where(no_skips & (time >= eval_since), -time, time))
        fold.add(
            events.select(["domain", "item_id", *features]).append_column("timestamp", priority)
        )
    ordered, (first, *rows) = _best_rows(fold.result(), features)
    catalogue = ordered.select(["domain", "item_id", "timestamp"]).take(first)
    catalogue = catalogue.rename_columns(["domain", "item_id", "@as_of"])
    for name, best in zip(features, rows, strict=True):
        catalogue = catalogue.append_column(name, ordered[name].take(best))
    return catalogue


def _best_rows(events: pa.Table, features: Sequence[str]) -> tuple[pa.Table, list[Array]]:
    """Sorts by item, best first. Finds each item's first row, and its first with each feature."""
    order = ["domain", "item_id", "timestamp", *features]
    ordered = events.sort_by([(name, "descending") for name in order])
    first = np.flatnonzero(begins_run(codes(ordered["domain"]), codes(ordered["item_id"])))
    rows = [first]
    for name in features:
        filled = np.where(pc.equal(ordered[name], ""), len(ordered), np.arange(len(ordered)))
        best = np.minimum.reduceat(filled, first)
        rows.append(np.where(best < len(ordered), best, first))
    return ordered, rows
