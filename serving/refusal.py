"""A call that ends without an answer, and the deadline that can end one."""

import math
import time
from contextvars import ContextVar

from a2dcdr.errors import UserError

deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)  # by `time.monotonic`


class Refusal(UserError):
    """`code` is the name of a gRPC status."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def time_left(most: float) -> float:
    """The seconds until this call's deadline. Raises if it has passed."""
    left = deadline.get() - time.monotonic()
    if left <= 0:
        raise Refusal("DEADLINE_EXCEEDED", "The deadline has passed.")
    return min(left, most)
