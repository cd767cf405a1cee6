"""The settings that say how to read a log. docs/data.md describes them."""

import io
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from a2dcdr.errors import UserError
from a2dcdr.sections import BLANK_IS_NONE, Located, Names, Section, Share

TIME_UNITS = {"seconds": 1e3, "milliseconds": 1.0, "microseconds": 1e-3, "nanoseconds": 1e-6}
_TIME_FORMATS = ("auto", *TIME_UNITS, "spreadsheet", "day-first", "month-first")


def _as_texts(value: object) -> object:
    """Event types and tabs are often numbers, and people write them without quotes."""
    values = [value] if isinstance(value, int) else value
    return [str(each).strip() for each in values] if isinstance(values, list) else value


Values = Annotated[Names, BeforeValidator(_as_texts)]


def _absolute(file: str | Path) -> str | Path:
    """A stored model finds the file again from any working folder."""
    return file.expanduser().absolute() if isinstance(file, Path) else file


class Columns(Section):
    """The log's own names for an event's columns, where they are not the usual ones."""

    user_id: str | None = None
    item_id: str | None = None
    domain: str | None = None
    timestamp: str | None = None
    label: str | None = None
    weight: str | None = None


class Layout(Section):
    """What may differ by domain. A domain takes what it leaves unset from the top level."""

    columns: Columns = Columns()
    feature_columns: dict[str, str] = Field(default_factory=dict)
    header: Values = ()
    encoding: str | None = None
    label_threshold: Annotated[float | None, BLANK_IS_NONE] = None
    positive_labels: Values = ()
    time_format: str | None = None
    time_zone: str | None = None
    list_separator: Annotated[str | None, BLANK_IS_NONE] = None
    catalogue: Annotated[Annotated[Located, AfterValidator(_absolute)] | None, BLANK_IS_NONE] = None
    catalogue_header: Values = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name or "utf-8")
        except LookupError:
            raise ValueError("expected an encoding such as cp1252, utf-16 or gbk") from None
        return name

    @field_validator("time_format")
    @classmethod
    def _known_time_format(cls, name: str | None) -> str | None:
        if name and name not in _TIME_FORMATS and "%" not in name:
            raise ValueError(f"expected {', '.join(_TIME_FORMATS)} or a pattern such as %d%m%Y")
        return name

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("expected a zone such as Europe/Berlin") from None

    @model_validator(mode="after")
    def _one_label_rule(self) -> "Layout":
        if self.label_threshold is not None and self.positive_labels:
            # Pydantic would name no setting for a fault that lies between two of them.
            raise UserError("Set label_threshold or positive_labels, not both.")
        return self


class DomainSettings(Layout):
    values: Values = ()


class LogSettings(Layout):
    item_features: Names = ()
    context_features: Names = ()
    numeric_features: Names = ()
    categorical_features: Names = ()
    list_features: Names = ()
    trusted_features: Names = ()
    domains: dict[str, DomainSettings] = Field(default_factory=dict)
    ignored_domains: Values = ()
    scientific_ids: bool = False
    max_bad_share: Share = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> "LogSettings":
        if len(self.domains) > 2:
            raise UserError(f"The settings name more than two domains: {', '.join(self.domains)}.")
        if both := set(self.list_features) & set(self.numeric_features):
            raise UserError(f"{min(both)} cannot be both a list and numeric.")
        claimed = {value.lower() for value in self.ignored_domains}
        for name, domain in self.domains.items():
            if domain.columns.domain is not None:
                raise UserError(f"Set columns.domain at the top level, not under domains.{name}.")
            values = {value.lower() for value in (name, *domain.values)}
            if twice := values & claimed:
                raise UserError(f'The settings give the domain value "{min(twice)}" two meanings.')
            claimed |= values
        return self

    @property
    def weighted(self) -> bool:
        return any(self.layout(name).columns.weight for name in (None, *self.domains))

    def separator(self, domain: str) -> str | None:
        own = (
            d.list_separator for name, d in self.domains.items() if name.lower() == domain.lower()
        )
        return next(own, None) or self.list_separator

    def layout(self, domain: str | None) -> Layout:
        """The settings in force for a domain, or for one that has no section."""
        merged: dict[str, Any] = {name: getattr(self, name) for name in Layout.model_fields}
        for name, own in self.domains.items():
            if domain is None or name.lower() != domain.lower():
                continue
            if own.label_threshold is not None or own.positive_labels:
                merged |= {"label_threshold": None, "positive_labels": ()}
            merged |= {
                key: value for key, value in own if key in merged and value not in (None, ())
            }
            merged["columns"] = dict(self.columns) | own.columns.model_dump(exclude_none=True)
            merged["feature_columns"] = self.feature_columns | own.feature_columns
        return Layout(**merged)
