from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from a2dcdr.settings import Options, Settings


@dataclass(frozen=True)
class Job:
    """What the command line says to train."""

    logs: Sequence[str]  # as they were typed
    root: str
    settings: "Settings"
    options: "Options"
    store: str | None
    beam_args: Sequence[str]
