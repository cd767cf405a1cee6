"""The users who were forgotten, so that no log brings back what they did before."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.mirror import FORGOTTEN
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.segment import Array
from a2dcdr.times import present


class Forgotten(BaseModel):
    format: Literal[1] = 1
    users: dict[str, int] = {}  # when each was forgotten, by a digest of the id

    @classmethod
    def of(cls, root: Root) -> "Forgotten":
        path = root.path / FORGOTTEN
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def add(self, users: Iterable[str], root: Root) -> None:
        self.users |= dict.fromkeys(map(_digest, users), present())
        draft = root.path / f"{FORGOTTEN}.draft"
        draft.write_text(self.model_dump_json())
        rename_durably(draft, root.path / FORGOTTEN)

    def covers(self, events: pa.Table) -> Array:
        if not self.users:
            return np.zeros(len(events), bool)
        users = events["user_id"].combine_chunks().dictionary_encode()
        until = np.array(
            [self.users.get(_digest(user), -1) for user in users.dictionary.to_pylist()]
        )
        return events["timestamp"].to_numpy() <= until[users.indices.to_numpy()]


def _digest(user_id: str) -> str:
    return hashlib.blake2b(user_id.encode(), digest_size=16).hexdigest()
