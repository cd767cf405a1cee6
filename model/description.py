from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_serializer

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
    spaced_lists: dict[str, list[str]] = {}  # as `LogFormat` noted them in each domain's last logs

    @field_serializer("settings", mode="wrap")
    def _without_inherit(self, settings: Settings, serialize: Callable[[Settings], Any]) -> Any:
        """It says how a run's settings were arrived at, and is not one of the model's."""
        return {name: value for name, value in serialize(settings).items() if name != "inherit"}

    def separator(self, domain: str, feature: str) -> str | None:
        """The text between a list's values in that domain's logs, if it is not the usual ones."""
        spaced = feature in self.spaced_lists.get(domain, ())
        return self.settings.separator(domain) or (" " if spaced else None)

    @classmethod
    def read(cls, path: Path) -> "ModelDescription":
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise StoreError(
                f"{path} is missing or damaged, or was written by a newer a2dcdr."
            ) from None
