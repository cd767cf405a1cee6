"""The offline backbone's settings, and its two recipes. docs/paper.md describes them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from a2dcdr.errors import UserError
from a2dcdr.sections import Section, Share


class GraphSettings(Section):
    """The defaults are the tuned recipe."""

    width: int = Field(128, ge=2, le=1024)
    hops: int = Field(4, ge=1, le=16)
    skipped_hops: NonNegativeInt = 2
    joined: bool = True
    cross_domain: bool = True
    item_embeddings: bool = False
    item_damping: float = Field(0.25, ge=0, le=1)
    spectral_start: bool = True
    fusion: Literal["tafc", "sum"] = "tafc"
    cosine_scale: NonNegativeFloat = 4.5
    sharpness: PositiveFloat = 50.0
    popularity: bool = True
    co_occurrence: bool = True

    loss: Literal["softmax", "binary"] = "softmax"
    negatives: int = Field(128, ge=1, le=16_384)
    hidden_share: Share = 0.3
    batch_size: PositiveInt = 4096
    learning_rate: PositiveFloat = 0.01
    max_epochs: PositiveInt = 100
    check_steps: PositiveInt = 20
    patience: PositiveInt = 1

    alignment: NonNegativeFloat = 0.02
    disentanglement: NonNegativeFloat = 0.0009
    reconstruction: NonNegativeFloat = 0.09
    reconstructor_activation: Literal["linear", "relu"] = "linear"
    auxiliary_users: int = Field(128, ge=2, le=4096)
    per_target: bool = False
    source_share: NonNegativeFloat = 1.0

    @classmethod
    def recipe(
        cls, name: str = "tuned", config: str | Path | None = None, flags: Mapping[str, Any] = {}
    ) -> "GraphSettings":
        """A recipe, with a TOML file's changes and then the flags'."""
        if name not in RECIPES:
            raise UserError(f'Expected the recipe {" or ".join(RECIPES)}, got "{name}".')
        settings = cls(**RECIPES[name] | cls.load(config, flags).model_dump(exclude_unset=True))
        if settings.skipped_hops >= settings.hops:
            raise UserError(
                f"Setting skipped_hops: expected fewer than the {settings.hops} hops, "
                f"got {settings.skipped_hops}."
            )
        return settings


RECIPES: dict[str, dict[str, Any]] = {
    "tuned": {},
    # Section IV-B. It leaves open the negatives, the checks and the auxiliary losses' sample.
    "paper": {
        "width": 128,
        "hops": 2,
        "skipped_hops": 0,
        "joined": False,
        "item_embeddings": True,
        "item_damping": 0.5,
        "spectral_start": False,
        "cosine_scale": 0.0,
        "sharpness": 1.0,
        "popularity": False,
        "co_occurrence": False,
        "loss": "binary",
        "negatives": 1,
        "hidden_share": 0.0,
        "batch_size": 1024,
        "learning_rate": 0.002,
        "max_epochs": 100,
        "check_steps": 225,
        "patience": 4,
        "alignment": 1.0,
        "disentanglement": 9e-4,
        "reconstruction": 0.09,
        "reconstructor_activation": "relu",
        "auxiliary_users": 256,
        "per_target": True,
        "source_share": 1 / 9,
    },
}
