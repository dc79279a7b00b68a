"""Simulated time: things that are due later, in order."""

import heapq
import itertools
from collections.abc import Callable


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.agenda: list[tuple[float, int, Timer]] = []
        self.tickets = itertools.count(1)


class Timer:
    """Calls back at its true moment, however much later the world is next looked at."""

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._callback = callback
        self._ticket = 0

    @property
    def running(self) -> bool:
        return self._ticket != 0

    def start(self, delay: float) -> None:
        """Replaces an earlier start."""
        self._ticket = next(self._clock.tickets)
        heapq.heappush(self._clock.agenda, (self._clock.now + delay, self._ticket, self))

    def cancel(self) -> None:
        self._ticket = 0

    def ring(self, ticket: int) -> None:
        if ticket == self._ticket:
            self._ticket = 0
            self._callback()
