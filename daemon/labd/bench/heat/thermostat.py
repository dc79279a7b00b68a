"""The setpoint that brings a vessel to a temperature. No I/O, and no model in the loop."""

from labd.config.instrument import InstrumentConfig
from labd.config.limits import Limits

# The setpoint stays this near the target: with the probe out of the liquid it would run up to the heater's limit.
HEADROOM = 15.0  # K
HEADROOM_SHARE = 0.6  # of the target's distance from the room
SMOOTHING = 20.0  # s over which the slope is taken, so that one step of a coarse sensor moves the setpoint little
MAX_PREDICTED_FALL = 0.5  # K: the cap on the predicted drift back towards room temperature
COLDEST_BATH = 5.0  # °C, without a `min_temperature`: it may be filled with water


class Thermostat:
    """A PI loop on the temperature that the vessel is heading for.

    A plate or a bath goes on giving heat for minutes after it is turned down, and a hotplate cannot take any back.
    So the error is that of the reading carried forward by `lag`: the loop eases off before the target is reached,
    and its integral gathers only what the vessel loses to the room, not the whole climb.
    """

    def __init__(self, config: InstrumentConfig, limits: Limits) -> None:
        self._config, self._limits = config, limits
        self._gain, self._lag = config.tuning.gain, config.tuning.lag
        self._integral = self._slope = 0.0
        self._last: float | None = None

    def setpoint(self, target: float, measured: float | None, seconds: float) -> float:
        """`seconds` have passed since the last call; with 0, the slope and the integral stay as they are."""
        low, high = self._bounds(target)
        if measured is None:  # no reading, so never above the target. The supervisor trips if it lasts.
            self._last, self._slope = None, 0.0
            return min(max(round(target + min(self._integral, 0), 1), low), high)
        if seconds:
            if self._last is not None:
                self._slope += (measured - self._last - self._slope * seconds) / max(SMOOTHING, seconds)
            self._last = measured
        # A dash of cold reagent looks like a steep fall, which will not go on: answering it in full would overshoot.
        side = 1 if target >= self._config.checks.room else -1
        short = side * (target - measured)
        error = side * min(short - side * self._slope * self._lag, max(short, 0) + MAX_PREDICTED_FALL)
        wanted = target + self._gain * error + self._integral
        if low < wanted < high or (error * self._integral < 0 and error * (target - measured) > 0):
            self._integral += self._gain * error * seconds / self._lag
        return min(max(round(wanted, 1), low), high)

    def _bounds(self, target: float) -> tuple[float, float]:
        headroom = HEADROOM + HEADROOM_SHARE * abs(target - self._config.checks.room)
        hottest, coldest = self._limits.temperature, self._limits.min_temperature
        assert hottest is not None
        if coldest is None:
            coldest = min(target, COLDEST_BATH if self._config.can_cool else 0.0)
        return max(round(target - headroom, 1), coldest), min(round(target + headroom, 1), hottest)
