"""Detects heater faults: a dead heater, one stuck on, and a probe that is frozen or out of the liquid."""

import math

from labd.bench.channels import Channels
from labd.bench.heat.following import Following
from labd.bench.heat.heaters import Heating
from labd.bench.heat.rise import Rise
from labd.bench.liquid.inventory import Inventory
from labd.bench.trips import Finding
from labd.config.lab import Lab
from labd.core.text import figure, span

MARGIN = 10.0  # K by which a heater has to differ from its setpoint or its surroundings to be suspect
FAR_ABOVE = 50.0  # K beyond that, at which even a well insulated heater must be seen to cool
DIAL_TOLERANCE = 1.0  # K
SMALLEST_LAG = 3.0  # K by which a controlled vessel has to trail its target


class HeatCheck:
    def __init__(self, name: str, lab: Lab, channels: Channels, inventory: Inventory) -> None:
        self.name, self._inventory = name, inventory
        self._config, self._grace, self._channels = lab.instruments[name], lab.grace, channels
        self._checks, self._own = self._config.checks, f"{name}.temperature"
        self._feeds = lab.feeding(self._config.vessel)
        self._heater_rise, self._vessel_rise, self._runaway, self._cooling = Rise(), Rise(), Rise(), Rise()
        self._dial_grace = 2 * lab.stale_after  # s for which the shown setpoint may differ from labd's
        self.following = Following(name, lab, channels, inventory)
        self._stuck, self._stuck_at = "", -math.inf  # the latest report of it, and the highest temperature since
        self._seen: dict[str, float] = {}  # channel -> when it last had a value
        self._repeated = (math.nan, 0.0, 0.0)  # the sensor's value, since when, and the heater's temperature then

    def finding(self, heating: Heating | None, now: float) -> Finding | None:
        """Call at every beat."""
        self.following.check(heating, now)
        own = self._channels.steady_celsius(self._own)
        if own is not None and own < self._stuck_at - MARGIN:
            self._stuck, self._stuck_at = "", -math.inf
        self._stuck_at = max(self._stuck_at, own or -math.inf) if self._stuck else -math.inf
        if (fault := self._fault(heating, now)) is None:
            return None
        advice = f"If that is normal for this vessel, change `checks:` under {self.name} in the lab file."
        return Finding("heater", fault, advice, self.name, own if fault == self._stuck else None)

    @property
    def danger(self) -> str:
        """Says so if the heater goes on heating whatever it is told. It stays said until the heater cools."""
        return self._stuck or self.following.climbing()

    def _fault(self, heating: Heating | None, now: float) -> str | None:
        sensor = (heating and heating.output.control) or self._config.sensor or self._own
        own, vessel = self._channels.celsius(self._own), self._channels.celsius(sensor)
        if heating is None or math.isnan(heating.setpoint):
            self._seen.clear()
            self._repeated = (math.nan, now, 0.0)
            self._heater_rise, self._vessel_rise = Rise(), Rise()
            return None if own is None else self._stuck_on(own, vessel, None, now)
        if blind := self._unreadable(self._own, own, now) or self._unreadable(sensor, vessel, now):
            return blind
        if own is None or vessel is None:
            return None
        return (
            self._stuck_on(own, vessel, heating.setpoint, now)
            or self._no_rise(self._heater_rise, self._own, own, heating.setpoint - MARGIN, now)
            or self._no_rise(self._vessel_rise, sensor, vessel, self._must_rise_below(heating), now)
            or self._frozen(sensor, vessel, own, now)
        )

    def changed_setpoint(self, heating: Heating, now: float) -> str | None:
        """Reports a setpoint that stays different from labd's, because a person or the watchdog has changed it."""
        shown = self._channels.reading(f"{self.name}.setpoint").value
        if shown is None or not abs(shown - heating.setpoint) > DIAL_TOLERANCE:
            heating.dial = (math.nan, math.nan, now)
        elif heating.dial[:2] != (shown, heating.setpoint):
            heating.dial = (shown, heating.setpoint, now)
        elif now - heating.dial[2] > self._dial_grace:
            return f"{self.name} shows a setpoint of {figure(shown)} °C, but labd set {figure(heating.setpoint)} °C"
        return None

    def _unreadable(self, channel: str, value: float | None, now: float) -> str | None:
        if value is not None:
            self._seen[channel] = now
        if now - self._seen.setdefault(channel, now) < self._grace:
            return None
        reason = self._channels.reading(channel).reason
        return f"{self.name} is on, but {channel} has been unreadable for {span(self._grace)} ({reason})"

    def _must_rise_below(self, heating: Heating) -> float:
        """Below this temperature the vessel has to be rising. Above, it may be boiling or losing what it gains."""
        room, share, target = self._checks.room, self._checks.share, heating.target
        if heating.output.control:
            return target - max(SMALLEST_LAG, share * (target - room))
        return room + share * (target - room) if target > room + MARGIN else -math.inf

    def _no_rise(self, rise: Rise, channel: str, value: float, below: float, now: float) -> str | None:
        if (waited := rise.flat_for(value < below, value, self._checks.rise, now)) >= self._checks.window:
            flat = f"{self.name} is on, but {channel} has not risen from {figure(value)} °C in {span(waited)}"
            if rise is self._heater_rise:
                return f"{flat}: the heater may be dead"
            return f"{flat}: the probe may be out of the liquid, or the heater dead"
        return None

    def _stuck_on(self, own: float, vessel: float | None, setpoint: float | None, now: float) -> str | None:
        # While labd is not heating, the instrument's own setpoint counts: a person may be using it by hand.
        dial = self._channels.celsius(f"{self.name}.setpoint") if setpoint is None else setpoint
        ceiling = max(self._checks.room + MARGIN, dial or -math.inf) + MARGIN
        suspect = own > ceiling and not self._warmed_by_vessel(own, vessel) and not self._follows_probe(dial)
        above = self._runaway.follow(suspect, own, now)
        if above < self._checks.coast:
            self._runaway.lowest = own
        rose = own >= self._runaway.lowest + self._checks.runaway
        # One that stuck while labd was down may have stopped rising already.
        uncooled = self._cooling.flat_for(suspect and own > ceiling + FAR_ABOVE, -own, self._checks.rise, now)
        if not (rose or uncooled >= self._checks.window) or own <= self._stuck_at - self._checks.rise:
            return None
        if self._channels.steady_celsius(self._own) is None:
            return None
        state = "off" if setpoint is None else f"set to {figure(setpoint)} °C"
        seen = "has risen to" if rose else "stays at"
        self._stuck = f"{self.name} is {state}, but {seen} {figure(own)} °C: it may be stuck on, so cut its power"
        return self._stuck

    def _follows_probe(self, dial: float | None) -> bool:
        """A heater that controls by its own probe rightly runs far hotter, until that probe is past the setpoint."""
        probe = self._channels.celsius(f"{self.name}.probe") if "probe" in self._config.channels else None
        return probe is not None and dial is not None and probe < dial + SMALLEST_LAG

    def _warmed_by_vessel(self, own: float, vessel: float | None) -> bool:
        """A controller whose probe is in the liquid reads what the vessel does, so only a dose can explain its rise.

        Above the heater's limit, not even that does.
        """
        if vessel is None or self._config.sensor is None or own > vessel + MARGIN:
            return False
        if own > (self._config.limits.temperature or math.inf):
            return vessel > own + MARGIN  # in a steep rise, two probes in one liquid differ by a few K
        return vessel > own + SMALLEST_LAG or any(map(self._inventory.last_hour, self._feeds))

    def _frozen(self, sensor: str, value: float, own: float, now: float) -> str | None:
        """A coarse sensor repeats itself too, but not for minutes while the heater moves far."""
        repeated, since, own_then = self._repeated
        if value != repeated:
            self._repeated = (value, now, own)
        elif now - since >= self._checks.window and abs(own - own_then) >= self._checks.frozen:
            return (
                f"{sensor} has read exactly {figure(value)} °C for {span(now - since)} "
                f"while {self.name} moved by {figure(abs(own - own_then))} K: it seems frozen"
            )
        return None
