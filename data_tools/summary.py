"""What `a2dcdr inspect` says about a log."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.survey import count_labels
from a2dcdr.errors import UserError
from a2dcdr.times import to_iso


def summarize(tables: Iterable[pa.Table]) -> dict[str, Any]:
    labels: Counter[tuple[str, int | None]] = Counter()
    times: list[int] = []
    ids: dict[str, list[pa.Table]] = defaultdict(list)
    for events in filter(len, tables):
        labels += count_labels(events)
        times += pc.min_max(events["timestamp"]).as_py().values()
        for column in ("user_id", "item_id"):
            ids[column].append(_distinct(events, column))
    if not labels:
        raise UserError("The log holds no events.")
    users, items = (_distinct(pa.concat_tables(ids[column]), column) for column in ids)
    domains_of_user = pc.value_counts(users["user_id"]).field("counts").to_numpy()
    items_of_domain = dict(row.values() for row in pc.value_counts(items["domain"]).to_pylist())
    return {
        "events": labels.total(),
        "users": len(domains_of_user),
        "shared_users": int((domains_of_user > 1).sum()),
        "first_event": to_iso(min(times)),
        "last_event": to_iso(max(times)),
        "domains": {
            name: {
                "events": sum(labels[name, label] for label in (0, 1, None)),
                "items": count,
                "clicks": labels[name, 1] + labels[name, None],
            }
            for name, count in sorted(items_of_domain.items())
        },
    }


def _distinct(events: pa.Table, column: str) -> pa.Table:
    return events.group_by(["domain", column]).aggregate([])
