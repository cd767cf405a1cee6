from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.errors import UserError
from a2dcdr.settings import Settings


class ModelDescription(BaseModel, frozen=True):
    """All that is needed to build a model, besides its weights. Stored with each version."""

    format: Literal[1] = 1
    events: EventSchema
    settings: Settings
    longest_gap: int
    time_of_day: bool

    @classmethod
    def read(cls, path: Path) -> "ModelDescription":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise UserError(f"{path} is damaged, or was written by a newer a2dcdr.") from None
