import asyncio

LONGEST_PERIOD = 5.0  # s
STALL = 5.0  # s: a beat that is later than this means that labd itself was not running


class Beat:
    """The supervisor's heartbeat, signalled after each check. Whatever waits for it stops if the supervisor does."""

    def __init__(self, poll: float) -> None:
        self.period = min(poll, LONGEST_PERIOD)
        self._event = asyncio.Event()

    async def wait(self) -> None:
        await self._event.wait()

    def sound(self) -> None:
        self._event.set()
        self._event.clear()
