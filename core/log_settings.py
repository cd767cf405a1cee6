"""The settings that say how to read a log. docs/data.md describes them."""

from a2dcdr.sections import Names, Section


class Columns(Section):
    """The log's own names for an event's columns, where they are not the usual ones."""

    user_id: str | None = None
    item_id: str | None = None
    domain: str | None = None
    timestamp: str | None = None
    label: str | None = None


class LogSettings(Section):
    item_features: Names = ()
    context_features: Names = ()
    numeric_features: Names = ()
    categorical_features: Names = ()
    columns: Columns = Columns()
