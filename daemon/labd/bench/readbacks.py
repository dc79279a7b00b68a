"""Whether setpoints stay as they were set, and have their effect. Heat has checks of its own, in `heat/`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from labd.bench.channels import Channels
from labd.bench.session import Session
from labd.config.lab import Lab
from labd.core.text import span
from labd_drivers.setpoint import Setpoint

WEAK, BUILD_UP = 0.5, 60.0  # an effect below this share of its setpoint, for so many seconds, marks the trial
BLIND = "blind/"  # and the setpoint: the key of the hold while that cannot be read back


@dataclass
class _Watch:
    """Each time is when that was first seen, and infinite while it is not."""

    set_at: float = -math.inf  # infinite while a command is under way
    differs: float = math.inf
    unreadable: float = math.inf
    weak: float = math.inf
    wanted: bool = False  # by a session, at this beat
    awaited: bool = False  # a ramp or a profile cannot go on until it is read back


class Readbacks:
    def __init__(self, lab: Lab, channels: Channels) -> None:
        self._lab, self._channels = lab, channels
        self._watches = {name: _Watch() for name in lab.setpoints}

    @contextmanager
    def changing(self, setpoint: str) -> Iterator[None]:
        watch = self._watches[setpoint]
        watch.set_at = watch.differs = math.inf
        try:
            yield
        finally:
            watch.set_at = self._channels.now()

    def awaited(self, setpoint: str, awaited: bool) -> None:
        self._watches[setpoint].awaited = awaited

    def check(self, session: Session, now: float) -> None:
        """Call at every beat."""
        for key in [key for key in session.holds if key.startswith(BLIND)]:
            if (name := key.removeprefix(BLIND)) not in self._watches or self._readable(name):
                session.lift(key)
        for instrument, output in session.outputs.items():
            for key, value in output.values.items():
                if (name := f"{instrument}.{key}") not in self._watches:
                    continue
                if not session.set_up or session.restoring or instrument in session.unsure:
                    self._watches[name] = _Watch(self._watches[name].set_at)
                    continue
                setpoint, self._watches[name].wanted = self._lab.setpoints[name], True
                if setpoint.readback:
                    self._check_readback(session, name, setpoint, value, now)
                if setpoint.effect and f"{instrument}.{setpoint.effect}" in self._lab.channels:
                    self._check_effect(session, name, setpoint, value, now)

    def end_beat(self) -> None:
        """What was seen of a setpoint that nobody wants any more must not count against whoever sets it next."""
        for watch in self._watches.values():
            if not watch.wanted:
                watch.differs = watch.unreadable = watch.weak = math.inf
                watch.awaited = False
            watch.wanted = False

    def _channel(self, name: str) -> str:
        return f"{name.partition('.')[0]}.{self._lab.setpoints[name].readback}"

    def _readable(self, name: str) -> bool:
        return self._channels.reading(self._channel(name)).value is not None

    def _check_readback(self, session: Session, name: str, setpoint: Setpoint, value: float, now: float) -> None:
        (instrument, _, key), watch = name.partition("."), self._watches[name]
        at, shown, reason = self._channels.reading(self._channel(name))
        if shown is None:
            watch.unreadable = min(watch.unreadable, now)
            relied_on = key in session.outputs[instrument].in_use(self._lab.instruments[instrument].safe_values)
            if (relied_on or watch.awaited) and now - watch.unreadable >= self._lab.grace:
                why = f"{name} was set to {setpoint.show(value)}, and has been unreadable for {span(self._lab.grace)}"
                remedy = f"Check {instrument} and its cable. The run goes on once it answers."
                session.hold(BLIND + name, f"{why} ({reason})", remedy, by_person=False, cold=True)
            return
        watch.unreadable = math.inf
        if at <= watch.set_at or setpoint.matches(shown, setpoint.encoded(value)):
            watch.differs = math.inf
        elif at <= watch.differs:  # one reading may be a stray
            watch.differs = at
            self._channels.doubt([name])
        else:
            change = f"{name} shows {setpoint.show(shown)}, but labd set {setpoint.show(value)}"
            session.miss(name, change)
            session.hold(f"dial/{name}", change, "Look at the bench; `labd resume` sets it again.", cold=True)

    def _check_effect(self, session: Session, name: str, setpoint: Setpoint, value: float, now: float) -> None:
        """A stalled stirrer or an empty cylinder trips nothing."""
        channel, watch = f"{name.partition('.')[0]}.{setpoint.effect}", self._watches[name]
        effect = self._channels.reading(channel).value
        if effect is None or value <= 0 or effect >= WEAK * value:
            watch.weak = math.inf
            return
        watch.weak = min(watch.weak, now)
        if now - watch.weak >= BUILD_UP:
            session.miss(name, f"{name} was set to {setpoint.show(value)}, but gave only {setpoint.show(effect)}")
