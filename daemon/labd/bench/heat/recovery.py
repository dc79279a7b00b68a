"""Bringing a vessel back to where it was before its heat was lost, no faster than its ramp allowed."""

import math
from dataclasses import dataclass

from labd.bench.channels import Channels
from labd.bench.heat.heaters import Heaters
from labd.bench.session import ON_ITS_WAY, Session
from labd.bench.session_states import Change
from labd.bench.wanted import Output
from labd.config.lab import Lab
from labd.core.text import figure, span

TOLERANCE = 2.0  # K
NOTED_STEP = 0.25  # K by which a vessel has to move before that is stored again
NOT_BACK = "not_recovered"  # the key of the hold for a vessel that does not come back


@dataclass
class Recovery:
    _lab: Lab
    _channels: Channels
    _heaters: Heaters

    def _vessel(self, name: str, output: Output) -> str:
        """The channel that says most about the vessel's temperature."""
        return output.control or self._lab.instruments[name].sensor or f"{name}.temperature"

    def _heated(self, session: Session) -> dict[str, Output]:
        return {name: output for name, output in session.outputs.items() if output.to is not None}

    def note_temperatures(self, session: Session) -> None:
        """While all is well, keep track of where each vessel is."""
        for name, output in self._heated(session).items():
            answers = self._channels.celsius(f"{name}.temperature") is not None
            celsius = self._channels.steady_celsius(self._vessel(name, output)) if answers else None
            if celsius is not None and (output.reached is None or abs(celsius - output.reached) >= NOTED_STEP):
                output.reached, output.trailing = celsius, self._trailing(name, output)
                session.save()

    def _trailing(self, name: str, output: Output) -> float | None:
        celsius = self._channels.steady_celsius(output.control or f"{name}.temperature")
        return None if celsius is None or output.to is None else abs(celsius - output.to)

    def _astray(self, name: str, output: Output) -> str | None:
        """Says so if the vessel is further from its target than it was. None if that cannot be told."""
        channel = self._vessel(name, output)
        if output.reached is None or output.to is None:
            return ""
        if (celsius := self._channels.steady_celsius(channel)) is None:
            return None
        low, high = sorted((output.reached, output.to))
        if low - TOLERANCE <= celsius <= high + TOLERANCE:
            return ""
        return f"{channel} went from {figure(round(output.reached, 1))} to {figure(round(celsius, 1))} °C"

    def astray(self, session: Session) -> bool:
        """Whether a vessel is seen not to be where it was."""
        return any(self._astray(name, output) for name, output in session.outputs.items())

    def note_misses(self, session: Session) -> None:
        for name, output in session.outputs.items():
            if astray := self._astray(name, output):
                session.miss(name, f"the heat was interrupted, and {astray}")

    def ramping(self, session: Session) -> bool:
        """Whether a heater of the session is still on its ramp back."""
        return any(each.session is session and each.via is not None for each in self._heaters.heating.values())

    def starting_point(self, session: Session, name: str) -> float | None:
        """Where a ramp back has to begin. None if the heater may be given its target at once."""
        output = session.outputs[name]
        if output.to is None or not output.rate:
            return None
        celsius = self._channels.steady_celsius(output.control or f"{name}.temperature")
        if celsius is None:  # the cautious guess, unless the heater has been on all along
            return None if session.set_up else self._lab.instruments[name].checks.room
        # Without `control` the ramp is the heater's own, which cools long before its vessel does.
        fallen_behind = abs(celsius - output.to) > (output.trailing or 0.0) + TOLERANCE
        return celsius if fallen_behind and (not session.set_up or self._astray(name, output)) else None

    def check(self, session: Session, *, first: bool = False) -> None:
        """Let the session go on once its vessels are back. If that takes too long, a person decides."""
        ramps = self.ramping(session)
        found = {name: self._astray(name, output) for name, output in session.outputs.items()}
        astray = "; ".join(
            text or f"{self._vessel(name, session.outputs[name])} cannot be read"
            for name, text in found.items()
            if text != ""
        )
        self.note_misses(session)
        accepted = not first and not session.holds.keys() & {ON_ITS_WAY, NOT_BACK}
        if not (astray or ramps) or accepted:
            for key in (ON_ITS_WAY, NOT_BACK):
                session.lift(key)
            session.change(Change.RECOVERED)
        elif first:
            reason = f"labd is bringing the temperature back{f': {astray}' if astray else ' at the rate of its ramp'}"
            session.lift(NOT_BACK)
            session.hold(ON_ITS_WAY, reason, "The run goes on by itself once it is back.", by_person=False)
        elif ON_ITS_WAY in session.holds and not ramps and self._overdue(session):
            reason = f"the temperature has not come back in {span(self._channels.now() - session.since)}: {astray}"
            session.hold(NOT_BACK, reason, "Look at the bench. `labd resume` goes on at the present temperature.")
            session.lift(ON_ITS_WAY)

    def _overdue(self, session: Session) -> bool:
        heatings = (self._heaters.heating.get(name) for name in session.outputs)
        at_target = max((each.arrived for each in heatings if each), default=-math.inf)
        return self._channels.now() - max(session.since, at_target) > self._lab.waits.heated
