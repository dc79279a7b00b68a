"""A sensor's lag, noise and failures, which turn a true value into a reading."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from labd_simulators.scenario import Quantity


@dataclass(frozen=True)
class Unit:
    """How to get from the world's °C, pH, g, mL, µS/cm, mol/L or plain ratio to a channel's unit."""

    quantity: Quantity | None
    scale: float = 1.0
    zero: float = 0.0


UNITS = {
    **dict.fromkeys(["degc", "°c", "c", "celsius"], Unit("temperature")),
    **dict.fromkeys(["degf", "°f", "f", "fahrenheit"], Unit("temperature", 1.8, 32)),
    **dict.fromkeys(["k", "kelvin"], Unit("temperature", 1, 273.15)),
    **dict.fromkeys(["us/cm", "µs/cm", "μs/cm"], Unit("conductivity")),
    "ms/cm": Unit("conductivity", 1e-3),
    "ph": Unit("ph"),
    "g": Unit("mass"),
    "mg": Unit("mass", 1e3),
    "kg": Unit("mass", 1e-3),
    "ml": Unit("volume"),
    "l": Unit("volume", 1e-3),
    "%": Unit("humidity", 100),
    "%rh": Unit("humidity", 100),
    "mmol/l": Unit(None, 1e3),
}

# The usual noise, in the world's unit, and lag, in s.
NOISE_AND_LAG: dict[Quantity | None, tuple[float, float]] = {
    "temperature": (0.04, 4.0),
    "ph": (0.002, 3.0),
    "mass": (0.0005, 0.0),
    "sample": (0.00003, 1.0),
    "volume": (0.02, 0.0),
    "conductivity": (0.5, 2.0),
    "humidity": (0.002, 0.0),
    None: (0.001, 0.0),
}


class Probe:
    """One sensor, with all values in its channel's unit. `in_air` is what it reads when out of the liquid."""

    def __init__(self, truth: Callable[[], float], in_air: float, noise: float, lag: float, random: Random) -> None:
        self.truth = truth
        self.in_air = in_air
        self.noise = noise
        self.lag = lag
        self.out = False
        self.loose = False
        self.nan = False
        self.stray = False  # the next reading is wild, and only that one
        self.broken = False  # a failure that the instrument detects, and reports in its own way
        self._gauss = random.gauss
        self._lagging = truth()
        self._frozen: float | None = None

    @property
    def frozen(self) -> bool:
        return self._frozen is not None

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._frozen = self.value() if frozen else None

    def step(self, seconds: float) -> None:
        target, lag = (self.in_air, 30) if self.out else (self.truth(), self.lag)
        self._lagging += (target - self._lagging) * (1 - math.exp(-seconds / lag))

    def value(self) -> float:
        """The reading without noise, or NaN if the probe has failed."""
        if self.nan or self.broken:
            return math.nan
        if self._frozen is not None:
            return self._frozen
        if self.loose or (self.out and not self.lag):
            return self.in_air
        return self._lagging if self.lag else self.truth()

    def read(self) -> float:
        if self.stray:
            self.stray = False
            return self.value() + (5.0 if self.in_air == 7 else 63.0)  # pH 7 reads 12, and 22 °C a DS18B20's 85
        return self.value() if self._frozen is not None else self._gauss(self.value(), self.noise)
