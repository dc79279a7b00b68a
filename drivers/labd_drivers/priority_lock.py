"""The lock that decides which request uses a line next."""

import asyncio
import heapq
import itertools

EARLY = 1e-6  # s by which a timer may fire before its time


class PriorityLock:
    """A lock that serves the lowest rank first, and is granted to nobody during the gap between commands."""

    def __init__(self) -> None:
        self._taken = False
        self._free_at = float("-inf")
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._granting = False

    def take_if_free(self, now: float) -> bool:
        if self._taken or self._waiting or now < self._free_at:
            return False
        self._taken = True
        return True

    async def take(self, rank: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(self._arrivals), turn))
        self._schedule()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._taken = False
        self._schedule()

    def rest_until(self, time: float) -> None:
        self._free_at = max(self._free_at, time)

    def is_awaited(self, rank: int) -> bool:
        return any(waiter == rank and not turn.done() for waiter, _, turn in self._waiting)

    def _schedule(self) -> None:
        # Granting later lets the last holder queue its next command first, so an urgent sequence is not interrupted.
        if self._waiting and not self._taken and not self._granting:
            self._granting = True
            asyncio.get_running_loop().call_soon(self._grant)

    def _grant(self) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() < self._free_at - EARLY:
            loop.call_at(self._free_at, self._grant)
            return
        self._granting = False
        while self._waiting and not self._taken:
            turn = heapq.heappop(self._waiting)[2]
            if not turn.done():
                self._taken = True
                turn.set_result(None)
