"""Every setting of a run, in one typed object. docs/settings.md describes them."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from a2dcdr.log_settings import LogSettings
from a2dcdr.sections import BLANK_IS_NONE, Section, Share
from a2dcdr.times import to_moment


class ModelSettings(Section):
    width: int = Field(64, ge=4, le=1024)
    heads: int = Field(1, ge=1, le=16)
    history_limit: int = Field(50, ge=1, le=1000)
    cross_domain: bool = True
    fusion: Literal["tafc", "sum"] = "tafc"


class LossWeights(Section):
    """Alpha, beta and gamma of equations 7, 8 and 12."""

    alignment: NonNegativeFloat = 0.002
    disentanglement: NonNegativeFloat = 0.0002
    reconstruction: NonNegativeFloat = 0.005


class TrainingSettings(Section):
    max_epochs: PositiveInt = 30
    daily_epochs: PositiveInt = 2
    batch_size: int = Field(1024, ge=16, le=65_536)
    learning_rate: PositiveFloat = 0.005
    row_learning_rate: PositiveFloat = 0.03
    row_decay: NonNegativeFloat = 0.5
    dropout: Share = 0.2
    rare_count: NonNegativeFloat = 12.0
    negatives: int = Field(1024, ge=1, le=16_384)
    strategy: Literal["one_device", "mirrored", "parameter_servers"] = "one_device"
    cluster_timeout: float = Field(300.0, gt=0, le=86_400)


class GateSettings(Section):
    min_auc: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BLANK_IS_NONE] = None
    tolerance: NonNegativeFloat = 0.005
    min_events: PositiveInt = 200


class RetentionSettings(Section):
    min_count: PositiveInt = 2
    row_days: PositiveFloat = 180.0
    max_rows: Annotated[Annotated[int, Field(ge=100)] | None, BLANK_IS_NONE] = None
    history_days: float = Field(365.0, gt=0, le=36_500)
    versions: int = Field(2, ge=2)


class Settings(LogSettings):
    """How to read logs and what to train. `Settings.load` reads them from a TOML file.

    In a root that has a model, those not named stay the model's, unless `inherit` is false.
    """

    inherit: bool = True
    eval_since: Annotated[datetime, BeforeValidator(to_moment)] | None = None
    seed: NonNegativeInt = Field(0, lt=2**31)
    model: ModelSettings = ModelSettings()
    losses: LossWeights = LossWeights()
    training: TrainingSettings = TrainingSettings()
    gate: GateSettings = GateSettings()
    retention: RetentionSettings = RetentionSettings()

    @classmethod
    def load(cls, config: str | Path | None = None, flags: Mapping[str, Any] = {}) -> "Settings":
        """A file states all the settings, so that deleting a line restores the default."""
        settings = super().load(config, flags)
        named = settings.model_fields_set - {"eval_since", "seed"}
        whole = config and named and "inherit" not in named
        return settings.model_copy(update={"inherit": False}) if whole else settings


class Options(Section):
    """How one run treats the root. Unlike settings, they are not part of the model."""

    switch: bool = True
    retry: bool = False
    afresh: bool = False
