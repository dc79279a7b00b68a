"""Whether stirrers turn as they were asked to. One that does not marks the trial; it trips nothing."""

from contextlib import suppress

from labd.bench.channels import Channels
from labd.bench.session import Session
from labd.core.errors import NotFound
from labd.core.text import figure

SLOW, SPIN_UP = 0.5, 60.0  # below this share of its speed, for so many seconds


class Stirring:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._slow_since: dict[str, float] = {}

    def check(self, session: Session, now: float) -> None:
        for name, output in session.outputs.items():
            rpm = None
            with suppress(NotFound):  # a plug-in's stirrer may lack the channel
                rpm = self._channels.reading(f"{name}.speed").value if output.speed and session.set_up else None
            if rpm is None or not output.speed or rpm >= SLOW * output.speed:
                self._slow_since.pop(name, None)
            elif now - self._slow_since.setdefault(name, now) >= SPIN_UP:
                session.miss(name, f"{name} turned at {figure(rpm)} rpm, and not at {figure(output.speed)} rpm")
