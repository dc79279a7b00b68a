"""Liquids and what holds them. Volumes are in mL and amounts in mmol, so that their ratio is in mol/L."""

from dataclasses import dataclass, field

from labd_simulators.scenario import ContainerSetup
from labd_simulators.world.acidity import Acidity

TRACE = 1e-9  # mL; less than this is rounding


@dataclass(slots=True)
class Liquid:
    volume: float = 0.0
    temperature: float = 0.0
    mass: float = 0.0  # g
    heat_capacity: float = 0.0  # J/K
    amounts: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def of(setup: ContainerSetup, volume: float, temperature: float) -> "Liquid":
        mass = volume * setup.density
        amounts = {name: molar * volume for name, molar in setup.contents.items()}
        return Liquid(volume, temperature, mass, mass * setup.specific_heat, amounts)

    def concentration(self, species: str) -> float:
        return self.amounts.get(species, 0.0) / self.volume if self.volume > TRACE else 0.0

    def take(self, volume: float) -> "Liquid":
        """Remove this much, or all that there is."""
        if self.volume <= 0:
            return Liquid()
        volume = self.volume if volume > self.volume - TRACE else volume
        share = volume / self.volume
        amounts = {name: amount * share for name, amount in self.amounts.items()}
        part = Liquid(volume, self.temperature, self.mass * share, self.heat_capacity * share, amounts)
        self.volume -= volume
        self.mass -= part.mass
        self.heat_capacity -= part.heat_capacity
        for name, amount in amounts.items():
            self.amounts[name] -= amount
        return part

    def mix(self, other: "Liquid", walls: float = 0.0) -> None:
        """Add `other`. Walls of this heat capacity share in the new temperature."""
        self.volume += other.volume
        self.mass += other.mass
        self.heat_capacity += other.heat_capacity
        if other.heat_capacity > 0:
            share = other.heat_capacity / (self.heat_capacity + walls)
            self.temperature += (other.temperature - self.temperature) * share
        for name, amount in other.amounts.items():
            self.amounts[name] = self.amounts.get(name, 0.0) + amount


class Container(Liquid):
    def __init__(self, capacity: float, volume: float, setup: ContainerSetup, ambient: float, acidity: Acidity) -> None:
        super().__init__(temperature=ambient if setup.temperature is None else setup.temperature)
        self.mix(Liquid.of(setup, volume, self.temperature))
        self.capacity = capacity
        self.setup = setup
        self.spilled = 0.0
        self.received = 0.0  # mL, since the start
        self.peak_volume = volume
        self.peak_temperature = self.temperature
        self.vial: Liquid | None = None  # a quenched copy of what came since the operator last changed the vial
        self.walls = 20 + 0.35 * capacity  # J/K, of glass
        self.surface = (capacity / 200) ** (2 / 3)  # relative to a 200 mL flask
        self.loss = 0.15 * self.surface  # W/K, to the room
        self.cooling = 0.0  # W/K, to cooling water
        self.mixing = 1.0  # lower while its stirrer stands still
        self.reacting = True  # False once nothing in it can react, until something is added
        self._acidity = acidity
        self._ph = 7.0

    @property
    def ph(self) -> float:
        self._ph = self._acidity.ph(self.amounts, self.volume, near=self._ph) if self.volume > TRACE else 7.0
        return self._ph

    def add(self, liquid: Liquid) -> None:
        self.mix(liquid, self.walls)
        self.received += liquid.volume
        self.reacting = True
        if self.vial is not None:
            self.vial.mix(liquid)
        if self.volume > self.capacity + TRACE:
            self.spilled += self.take(self.volume - self.capacity).volume
        self.peak_volume = max(self.peak_volume, self.volume)

    def warm(self, joules: float) -> None:
        self.temperature += joules / (self.heat_capacity + self.walls)
        if self.temperature > self.peak_temperature:
            self.peak_temperature = self.temperature
