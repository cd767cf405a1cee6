"""Checks `positive_labels` against the types that a log has. Any other type counts as a skip."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings

_ALIKE = 0.75
_SHOWN = 10


def check_positive_labels(log_format: LogFormat, before: LogSettings | None = None) -> list[str]:
    """Call it once the logs are read. Raises for a likely slip, and returns any other doubts.

    Labels that the settings `before` had too are passed over, since a day may lack a rare type.
    """
    found, doubts = log_format.event_types, []
    listed = set(_listed(log_format.settings))
    others = sorted(found - listed)
    for label in sorted(listed - found - set(_listed(before or LogSettings()))) if found else ():
        absent = f'positive_labels has "{label}", but no event has that type'
        for other in others:
            if _is_slip(label, other):
                raise UserError(
                    f"{absent}, and {other!r} would count as a skip. Correct it, or leave it out."
                )
        skips = ", ".join(map(repr, others[:_SHOWN])) + ", ..." * (len(others) > _SHOWN)
        doubts.append(f"{absent}. The skips are {skips}." if others else f"{absent}.")
    return doubts


def _listed(settings: LogSettings) -> Iterator[str]:
    for layout in (settings, *settings.domains.values()):
        yield from map(str.lower, layout.positive_labels)


def _is_slip(label: str, other: str) -> bool:
    """Codes such as 12 and 21, or star4 and star5, are alike by design."""
    ours, theirs = (list(filter(str.isdigit, text)) for text in (label, other))
    alike = sorted(label) == sorted(other) or SequenceMatcher(None, label, other).ratio() >= _ALIKE
    return alike and ours == theirs
