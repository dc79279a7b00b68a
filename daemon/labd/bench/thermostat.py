"""The set-point that brings a vessel to a temperature. No I/O, and no model in the loop."""

from labd.config.instrument import InstrumentConfig
from labd.config.limits import Limits

# If the probe comes out of the liquid the loop runs to its bound, so the bound follows the target instead of the heater's limit.
HEADROOM = 15.0  # K
HEADROOM_SHARE = 0.6  # of the target's distance from the room


class Thermostat:
    """A PI loop on top of the target itself, whose integral stands still while the output is at a bound."""

    def __init__(self, config: InstrumentConfig, limits: Limits) -> None:
        self._tuning, self._room, self._limits, self._can_cool = (
            config.tuning,
            config.checks.room,
            limits,
            config.can_cool,
        )
        self._integral = 0.0

    def setpoint(self, target: float, measured: float | None, seconds: float) -> float:
        low, high = self._bounds(target)
        if measured is None:  # blind: no boost. The supervisor trips if it lasts.
            return min(max(target + min(self._integral, 0), low), high)
        error = target - measured
        wanted = target + self._tuning.gain * error + self._integral
        if (low < wanted or error > 0) and (wanted < high or error < 0):
            self._integral += self._tuning.gain * error * seconds / self._tuning.integral
        return min(max(round(wanted, 1), low), high)

    def _bounds(self, target: float) -> tuple[float, float]:
        headroom = HEADROOM + HEADROOM_SHARE * abs(target - self._room)
        limits = self._limits
        assert limits.temperature is not None
        coldest = (
            limits.min_temperature
            if limits.min_temperature is not None
            else min(target, 0.0 if not self._can_cool else 5.0)
        )
        return round(max(target - headroom, coldest), 1), min(round(target + headroom, 1), limits.temperature)
