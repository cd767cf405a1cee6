import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.ragged import codes
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.timelines import domain_numbers, is_weighted


class Numbering:
    """Reduces events to the few bytes that metrics need. No two tables may share a user."""

    def __init__(self, schema: EventSchema) -> None:
        self._domains, self._users = schema.domain_names, 0

    def columns(self, events: pa.Table) -> dict[str, pa.Array]:
        users = self._users + codes(events["user_id"])
        self._users = int(users.max()) + 1
        return {
            "user_id": users,
            "domain": domain_numbers(events["domain"], self._domains).astype(np.int8),
            "label": events["label"].cast(pa.int8()),
            **({"weight": events["weight"]} if is_weighted(events) else {}),
        }
