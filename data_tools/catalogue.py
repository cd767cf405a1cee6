"""The catalogue: each item once, with its features as last logged."""

from collections.abc import Sequence

import pyarrow as pa

from a2dcdr.data_tools.ragged import begins_run, codes


def last_known(events: pa.Table, item_features: Sequence[str]) -> pa.Table:
    """Keeps each item's newest event. Catalogues joined end to end are valid input too."""
    columns = ["domain", "item_id", "timestamp", *item_features]
    ordered = events.select(columns).sort_by([(name, "descending") for name in columns])
    return ordered.filter(begins_run(codes(ordered["domain"]), codes(ordered["item_id"])))
