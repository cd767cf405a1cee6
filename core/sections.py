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


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Located = Annotated[str | Path, AfterValidator(located)]  # A string is a URI.
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def load(cls: type[T], config: Path | None = None, flags: Mapping[str, Any] = {}) -> T:
        """Reads a TOML file, then applies flags such as `{"model.width": 128}` over it."""
        try:
            values = tomli.loads(config.read_text(encoding="utf-8-sig")) if config else {}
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
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise UserError(f"There is no setting {name}.") from None
            raise UserError(
                f"Setting {name}: {problem['msg']}; got {problem['input']!r}."
            ) from None
