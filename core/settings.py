"""Every setting of a run, in one typed object. docs/settings.md describes them."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from a2dcdr.errors import UserError
from a2dcdr.times import to_moment


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Share = Annotated[float, Field(ge=0, lt=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Columns(_Section):
    """The log's own names for an event's columns, where they are not the usual ones."""

    user_id: str | None = None
    item_id: str | None = None
    domain: str | None = None
    timestamp: str | None = None
    label: str | None = None


class ModelSettings(_Section):
    width: int = Field(64, ge=4, le=1024)
    heads: int = Field(1, ge=1, le=16)
    history_limit: int = Field(50, ge=1, le=1000)
    cross_domain: bool = True
    fusion: Literal["tafc", "sum"] = "tafc"


class LossWeights(_Section):
    """Alpha, beta and gamma of equations 7, 8 and 12."""

    alignment: NonNegativeFloat = 0.002
    disentanglement: NonNegativeFloat = 0.0002
    reconstruction: NonNegativeFloat = 0.005


class TrainingSettings(_Section):
    max_epochs: PositiveInt = 30
    batch_size: int = Field(1024, ge=16, le=65_536)
    learning_rate: PositiveFloat = 0.005
    row_learning_rate: PositiveFloat = 0.03
    row_decay: NonNegativeFloat = 0.5
    dropout: Share = 0.2
    rare_count: NonNegativeFloat = 12.0
    negatives: int = Field(1024, ge=1, le=16_384)


class GateSettings(_Section):
    min_auc: float | None = Field(None, ge=0, le=1)
    tolerance: NonNegativeFloat = 0.005
    min_events: PositiveInt = 200


class Settings(_Section):
    item_features: Names = ()
    context_features: Names = ()
    numeric_features: Names = ()
    categorical_features: Names = ()
    eval_since: Annotated[datetime, BeforeValidator(to_moment)] | None = None
    seed: NonNegativeInt = Field(0, lt=2**31)
    columns: Columns = Columns()
    model: ModelSettings = ModelSettings()
    losses: LossWeights = LossWeights()
    training: TrainingSettings = TrainingSettings()
    gate: GateSettings = GateSettings()

    @classmethod
    def load(cls, config: Path | None = None, flags: Mapping[str, Any] = {}) -> "Settings":
        """Reads a TOML file, then applies flags such as `{"model.width": 128}` over it."""
        try:
            values = tomli.loads(config.read_text(encoding="utf-8-sig")) if config else {}
        except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{config} is not a valid TOML file: {error}.") from None
        for name, value in flags.items():
            section, dot, key = name.partition(".")
            if not dot:
                values[name] = value
            elif isinstance(values.setdefault(section, {}), dict):
                values[section][key] = value
            else:
                raise UserError(f"There is no setting {name}.")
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
