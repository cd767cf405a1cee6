from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.errors import StoreError
from a2dcdr.settings import Settings


class ModelDescription(BaseModel, frozen=True):
    """All that is needed to build a model, besides its weights. Stored with each version."""

    format: Literal[2] = 2
    events: EventSchema
    settings: Settings
    longest_gap: int
    time_of_day: bool
    row_type: Literal["float16", "float32"] = "float16"

    @classmethod
    def read(cls, path: Path) -> "ModelDescription":
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise StoreError(
                f"{path} is missing or damaged, or was written by a newer a2dcdr."
            ) from None
