import threading
from collections import deque

from a2dcdr.serving.refusal import Refusal, time_left

_LONGEST_WAIT = 10.0


class Admission:
    """Lets a few calls run, and a few more wait their turn. The rest are refused at once."""

    def __init__(self, running: int, waiting: int) -> None:
        self.capacity = running + waiting
        self._free, self._room = running, waiting
        self._line: deque[threading.Lock] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        patience = time_left(_LONGEST_WAIT)
        with self._lock:
            if self._free:
                self._free -= 1
                return
            if len(self._line) >= self._room:
                raise Refusal("RESOURCE_EXHAUSTED", "The server is overloaded.")
            turn = threading.Lock()
            turn.acquire()
            self._line.append(turn)
        if not turn.acquire(timeout=patience):
            with self._lock:
                if turn in self._line:
                    self._line.remove(turn)
                    raise Refusal("DEADLINE_EXCEEDED", "The deadline passed in the queue.")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._line:
                self._line.popleft().release()
            else:
                self._free += 1
