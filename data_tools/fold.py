from collections.abc import Callable, Sized
from typing import Generic, TypeVar

T = TypeVar("T", bound=Sized)


class Fold(Generic[T]):
    """Reduces a stream of pieces to its distinct entries, in memory proportional to those.

    `merge` must accept its own results. Waiting until the new pieces outweigh the merged one keeps
    the total work linear.
    """

    def __init__(self, merge: Callable[[list[T]], T]) -> None:
        self._merge = merge
        self._pieces: list[T] = []

    def add(self, piece: T) -> None:
        self._pieces.append(self._merge([piece]))
        if sum(map(len, self._pieces[1:])) > len(self._pieces[0]):
            self._pieces = [self.result()]

    def result(self) -> T:
        return self._merge(self._pieces)
