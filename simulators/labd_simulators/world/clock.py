"""Simulated time and its timers."""

import heapq
import itertools
from collections.abc import Callable


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.agenda: list[tuple[float, int, Timer]] = []
        self.tickets = itertools.count(1)


class Timer:
    """Calls back at its exact simulated time, however far the world is advanced at once."""

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._callback = callback
        self._ticket = 0

    @property
    def running(self) -> bool:
        return self._ticket != 0

    def start(self, delay: float) -> None:
        """Start the timer, cancelling any earlier start."""
        self._ticket = next(self._clock.tickets)
        heapq.heappush(self._clock.agenda, (self._clock.now + delay, self._ticket, self))

    def cancel(self) -> None:
        self._ticket = 0

    def ring(self, ticket: int) -> None:
        if ticket == self._ticket:
            self._ticket = 0
            self._callback()
