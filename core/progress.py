"""Progress bars on standard error, drawn only when that is a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

T = TypeVar("T")


def track(pieces: Iterable[tuple[T, int]], description: str, total: int | None) -> Iterator[T]:
    """Yields each piece of work, then moves the bar on by the size that came with it."""
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as progress:
        task = progress.add_task(description, total=total)
        for piece, size in pieces:
            yield piece
            progress.advance(task, size)
