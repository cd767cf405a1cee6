"""The users who were forgotten, so that no log brings back what they did before."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.embedding_store.histories import time_text
from a2dcdr.embedding_store.segment import Array
from a2dcdr.times import present

FORGOTTEN = "forgotten.json"


class _Place(Protocol):
    """A root, or its mirror."""

    path: Path


class Forgotten(BaseModel):
    format: Literal[1] = 1
    users: dict[str, int] = {}  # when each was forgotten, by a digest of the id

    @classmethod
    def of(cls, root: _Place) -> "Forgotten":
        path = root.path / FORGOTTEN
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def add(self, users: Iterable[str], root: _Place) -> None:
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

    def reaches(self, user_id: bytes, history: bytes) -> bool:
        """Whether a stored history began before its user was forgotten. All of it must go then."""
        if not self.users or (until := self.users.get(_digest(user_id))) is None:
            return False
        return history < time_text(until + 1)  # It begins with its first event's time.


def _digest(user_id: str | bytes) -> str:
    text = user_id.encode() if isinstance(user_id, str) else user_id
    return hashlib.blake2b(text, digest_size=16).hexdigest()
