"""The seconds of runs that take turns on one thread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class SharedClock:
    """It goes at 1/n of real time while n runs are under way, so that their seconds add up."""

    def __init__(self) -> None:
        self._runs, self._seconds, self._since = 0, 0.0, time.perf_counter()

    def __call__(self) -> float:
        now = time.perf_counter()
        self._seconds += (now - self._since) / max(self._runs, 1)
        self._since = now
        return self._seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        self()
        self._runs += 1
        try:
            yield
        finally:
            self()
            self._runs -= 1
