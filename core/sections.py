"""What every group of settings is built from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tomli
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from a2dcdr.errors import UserError
from a2dcdr.object_store import located

T = TypeVar("T", bound="Section")


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)  # A flag has no None.
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Located = Annotated[str | Path, AfterValidator(located)]  # A string is a URI.
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise UserError(f"There is no setting {name}.") from None
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            raise UserError(f"Setting {name}: {reason}; got {problem['input']!r}.") from None

    # Or Pydantic would call it for inner sections too, which do not know their own names.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def load(cls: type[T], config: str | Path | None = None, flags: Mapping[str, Any] = {}) -> T:
        """Reads a TOML file, then applies flags such as `{"model.width": 128}` over it."""
        try:
            values = tomli.loads(Path(config).read_text("utf-8-sig")) if config else {}
        except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{config} is not a valid TOML file: {error}.") from None
        for name, value in flags.items():
            *sections, key = name.split(".")
            place = values
            for section in sections:
                place = place.setdefault(section, {})
                if not isinstance(place, dict):
                    raise UserError(f"There is no setting {name}.")
            place[key] = value
        return cls(**values)
