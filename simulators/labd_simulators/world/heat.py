"""Heaters and stirrers as they really behave, whatever their instruments report."""

from collections.abc import Callable
from dataclasses import dataclass

from labd_simulators.world.clock import Clock
from labd_simulators.world.liquid import Container


@dataclass(frozen=True)
class Build:
    """The thermal properties of a hotplate, a heating mantle or a bath."""

    power: float  # W
    heat_capacity: float  # J/K
    loss: float  # W/K, to the room
    contact: float  # W/K, to a 200 mL flask
    cut_out: float  # °C at which its own safety circuit opens
    cooling: float = 0.0  # W


HOTPLATE = Build(power=250, heat_capacity=280, loss=0.35, contact=1.0, cut_out=360)
MANTLE = Build(power=200, heat_capacity=200, loss=0.25, contact=1.5, cut_out=450)
BATH = Build(power=1500, heat_capacity=12000, loss=3.0, contact=4.0, cut_out=210, cooling=500)

ELEMENT_LAG = 10.0  # s; the element goes on giving heat after the controller cuts the power, which causes overshoot


class Heater:
    """A PI controller, its element and the plate. It controls the plate unless `sensed` is set."""

    def __init__(self, clock: Clock, build: Build, vessel: Container | None, ambient: float) -> None:
        self.build = build
        self.vessel = vessel
        self.on = False
        self.setpoint = 0.0
        self.peak_setpoint = 0.0  # the highest that was ever in force while on
        self.off_since: float | None = 0.0  # None while it is asked to heat or cool
        self.plate_temperature = ambient
        self.power = 0.0  # W that reach the plate
        self.output = 0.0  # what the controller asks for, as a share of full power
        self.stored_writes = 0  # of a setpoint to non-volatile memory
        self.sensed: Callable[[], float] | None = None
        self.manual: float | None = None  # a fixed output
        self.powered = True
        self.stuck_on = False
        self.dead = False
        self.alarm = False  # it has cut its own heat, and says so if its protocol can
        self._clock = clock
        self._ambient = ambient
        self._integral = 0.0

    def set(self, *, on: bool | None = None, setpoint: float | None = None) -> None:
        self.on = self.on if on is None else on
        self.setpoint = self.setpoint if setpoint is None else setpoint
        if self.on:
            self.peak_setpoint = max(self.peak_setpoint, self.setpoint)
        if self.on and (self.setpoint > self._ambient or self.build.cooling or self.manual):
            self.off_since = None
        elif self.off_since is None:
            self.off_since = self._clock.now

    def step(self, seconds: float) -> None:
        build, vessel = self.build, self.vessel
        wanted = self._control(seconds)
        self.output = wanted / build.power
        if self.dead or self.alarm or not self.powered or self.plate_temperature > build.cut_out:
            wanted = 0.0
        elif self.stuck_on:
            wanted = build.power
        self.power += (wanted - self.power) * seconds / ELEMENT_LAG
        flow = self.power - build.loss * (self.plate_temperature - self._ambient)
        if vessel is not None:
            contact = build.contact * vessel.surface * (0.5 + 0.5 * vessel.mixing)
            given = contact * (self.plate_temperature - vessel.temperature)
            vessel.warm(given * seconds)
            flow -= given
        self.plate_temperature += flow * seconds / build.heat_capacity

    def _control(self, seconds: float) -> float:
        build = self.build
        if not self.on or self.off_since is not None:
            self._integral = 0.0
            return 0.0
        if self.manual is not None:
            return self.manual * build.power
        if self.sensed is None:
            error, gain, reset = self.setpoint - self.plate_temperature, build.heat_capacity / 28, 200.0
        elif (value := self.sensed()) != value:  # a controller that sees its sensor break switches off
            return 0.0
        else:
            load = self.vessel.heat_capacity + self.vessel.walls if self.vessel else 0.0
            error, gain, reset = self.setpoint - value, (build.heat_capacity + load) / 250, 900.0
        wanted = gain * error + self._integral
        if -build.cooling < wanted < build.power:
            self._integral += gain * error * seconds / reset
            return wanted
        return build.power if wanted > 0 else -build.cooling


class Stirrer:
    def __init__(self, vessel: Container | None) -> None:
        self.vessel = vessel
        self.on = False
        self.setpoint = 0.0
        self.speed = 0.0  # rpm
        self.stalled = False

    def step(self, seconds: float) -> None:
        wanted = self.setpoint if self.on and not self.stalled else 0.0
        if self.speed != wanted:
            self.speed += max(-200 * seconds, min(200 * seconds, wanted - self.speed))
        if self.vessel is not None:
            self.vessel.mixing = 1.0 if self.speed >= 100 else 0.3 + 0.007 * self.speed
