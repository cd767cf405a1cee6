"""Checks `positive_labels` against the types that a log has. Any other type counts as a skip."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings

_ALIKE = 0.75
_SHOWN = 10


def check_positive_labels(log_format: LogFormat, before: LogSettings | None = None) -> None:
    """Call it once the logs are read. It raises if a label is likely to be misspelt."""
    for domain, label, skips in _absent(log_format, before):
        if meant := next((skip for skip in skips if _is_slip(label, skip)), None):
            raise UserError(
                f'positive_labels has "{label}", but no event of "{domain}" has that type, and '
                f"{meant!r} would count as a skip. Correct it, or leave it out."
            )


def unused_labels(log_format: LogFormat, before: LogSettings | None = None) -> Iterator[str]:
    """Tells of the labels that no domain has, which may be other words for one of its types."""
    for domain, label, skips in _absent(log_format, before):
        if skips and not any(label in types for types in log_format.event_types.values()):
            listed = ", ".join(map(repr, skips[:_SHOWN])) + ", ..." * (len(skips) > _SHOWN)
            yield f'No event has the positive label "{label}". In "{domain}", skips are {listed}.'


def _absent(
    log_format: LogFormat, before: LogSettings | None
) -> Iterator[tuple[str, str, list[str]]]:
    """Labels that the settings `before` had too are passed over: a day may lack a rare type."""
    for domain, found in sorted(log_format.event_types.items()):
        listed, known = (
            {label.lower() for label in settings.layout(domain).positive_labels}
            for settings in (log_format.settings, before or LogSettings())
        )
        for label in sorted(listed - found - known):
            yield domain, label, sorted(found - listed)


def _is_slip(label: str, other: str) -> bool:
    """Codes such as 12 and 21, or star4 and star5, are alike by design."""
    ours, theirs = (list(filter(str.isdigit, text)) for text in (label, other))
    alike = sorted(label) == sorted(other) or SequenceMatcher(None, label, other).ratio() >= _ALIKE
    return alike and ours == theirs
