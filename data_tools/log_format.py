"""All that the reader needs to know besides the files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from a2dcdr.data_tools.schema import RESERVED_NAMES, EventSchema
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings

if TYPE_CHECKING:
    from a2dcdr.data_tools.item_files import ItemFile


@dataclass(frozen=True)
class LogFormat:
    """The columns to read. Every other column is ignored, as it might give the label away.

    It keeps the catalogue files that were read for it, so use one object for all of a run's logs.
    With `fingerprints`, events get an `event_hash` of their user, item, time and label.

    For each domain, the reader notes in it the `event_types` that it has met under
    `positive_labels`, and as `spaced_lists` the features that it has split as RecBole's are.
    """

    settings: LogSettings = field(default_factory=LogSettings)
    features: Sequence[str] = ()
    numeric: Sequence[str] = ()
    domains: Sequence[str] = ()
    fingerprints: bool = False
    item_files: dict[str, "ItemFile"] = field(default_factory=dict, init=False, compare=False)
    event_types: dict[str, set[str]] = field(default_factory=dict, init=False, compare=False)
    spaced_lists: dict[str, set[str]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(cls, settings: LogSettings, schema: EventSchema | None = None) -> "LogFormat":
        if schema is None:
            names = [*settings.item_features, *settings.context_features]
            return cls(settings, names, settings.numeric_features)
        names = [feature.name for feature in schema.features]
        numeric = [feature.name for feature in schema.features if feature.numeric]
        return cls(settings, names, numeric, schema.domain_names)

    @property
    def item_features(self) -> list[str]:
        return [name for name in self.features if name in self.settings.item_features]


def check_feature_names(settings: LogSettings) -> None:
    names = [*settings.item_features, *settings.context_features]
    taken = set(RESERVED_NAMES)
    for name in names:
        if name.casefold() in taken or name.startswith("history_"):
            raise UserError(f"{name} cannot be a feature: that name has another use already.")
        taken.add(name.casefold())
    kinds = settings.numeric_features + settings.categorical_features + settings.list_features
    for name in kinds + settings.trusted_features:
        if name not in names:
            raise UserError(f"{name} is given a kind, but is not an item or context feature.")
        if name in settings.numeric_features and name in settings.categorical_features:
            raise UserError(f"{name} cannot be both numeric and categorical.")
