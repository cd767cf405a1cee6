"""What a model knows about its events: their domains and features."""

from collections.abc import Sequence

from pydantic import BaseModel

from a2dcdr.errors import UserError

EVENT_COLUMNS = ("user_id", "item_id", "domain", "timestamp", "label")
RESERVED_NAMES = frozenset([*EVENT_COLUMNS, "scored", "user_hash"])  # a timeline's own columns


class Domain(BaseModel, frozen=True):
    name: str
    has_skips: bool


class Feature(BaseModel, frozen=True):
    """A column of the log. A numeric one has the boundaries of its buckets.

    A list has `slots`: that many of its values are used, each as a field of its own.
    """

    name: str
    boundaries: tuple[float, ...] | None = None
    slots: int | None = None

    @property
    def numeric(self) -> bool:
        return self.boundaries is not None


class EventSchema(BaseModel, frozen=True):
    """An event has one embedding row for each of its fields: first the item's, then the context's.

    The item's fields are its id and features. The context's are the domain and its features.
    A list's name stands once for each of its slots.
    """

    domains: tuple[Domain, ...]
    item_features: tuple[Feature, ...] = ()
    context_features: tuple[Feature, ...] = ()

    @property
    def domain_names(self) -> list[str]:
        return [domain.name for domain in self.domains]

    @property
    def without_skips(self) -> list[int]:
        """The numbers of the domains whose logs hold positives alone."""
        return [number for number, domain in enumerate(self.domains) if not domain.has_skips]

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.item_features + self.context_features

    @property
    def item_fields(self) -> list[str]:
        return ["item_id", *_fields(self.item_features)]

    @property
    def context_fields(self) -> list[str]:
        return ["domain", *_fields(self.context_features)]

    @property
    def fields(self) -> list[str]:
        return self.item_fields + self.context_fields


def _fields(features: Sequence[Feature]) -> list[str]:
    return [feature.name for feature in features for _ in range(feature.slots or 1)]


def unknown_domain(name: str, known: Sequence[str]) -> UserError:
    return UserError(f'The model knows the domains {" and ".join(known)}, not "{name[:80]}".')
