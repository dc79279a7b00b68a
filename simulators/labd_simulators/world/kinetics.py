"""Mass-action and Michaelis-Menten rates, with Arrhenius's law and the heat of reaction."""

import math
from collections.abc import Sequence

from labd_simulators.scenario import Reaction, parse_equation
from labd_simulators.world.liquid import TRACE, Liquid

GAS = 8.314e-3  # kJ/(mol K)
KELVIN = 273.15
SPENT = 1e-12  # mmol; a reactant below this is gone
MAX_SHARE = 0.05  # the share of a reactant that one step may use
MIN_STEP = 0.01  # s; a faster reaction simply uses all that there is


class _Law:
    def __init__(self, reaction: Reaction) -> None:
        left, right = parse_equation(reaction.equation)
        self.species = left.keys() | right.keys()
        self.reactants = [(name, order, reaction.km.get(name)) for name, order in left.items()]
        net = {name: right.get(name, 0) - left.get(name, 0) for name in {**left, **right}}
        self.changes = [(name, change) for name, change in net.items() if change]
        self.uses = [(name, -change) for name, change in net.items() if change < 0]
        self.k = reaction.k
        self.activation_over_r = reaction.activation / GAS
        self.reference = 1 / (reaction.at + KELVIN)
        self.heat = -reaction.enthalpy  # J/mmol

    def rate(self, amounts: dict[str, float], volume: float, inverse_kelvin: float) -> float:
        """The rate in mmol/s, at the temperature 1 / `inverse_kelvin`."""
        rate = self.k * volume
        for name, order, km in self.reactants:
            amount = amounts.get(name, 0.0)
            if amount < SPENT:
                return 0.0
            molar = amount / volume
            rate *= molar**order if km is None else molar / (km + molar)
        return rate * math.exp(self.activation_over_r * (self.reference - inverse_kelvin))


class Kinetics:
    def __init__(self, reactions: Sequence[Reaction]) -> None:
        self._laws = [_Law(reaction) for reaction in reactions]
        self.species = {name for law in self._laws for name in law.species}

    def react(self, liquid: Liquid, seconds: float) -> float | None:
        """Let it react at its present temperature. Returns the joules released, or None if nothing in it can react."""
        if liquid.volume <= TRACE:
            return None
        amounts, volume, inverse_kelvin = liquid.amounts, liquid.volume, 1 / max(liquid.temperature + KELVIN, 1)
        released = None
        while seconds > 0 and (rates := self._rates(amounts, volume, inverse_kelvin)):
            fastest = max(_depletion_rates(amounts, rates).values(), default=0.0)
            step = seconds if fastest * seconds <= MAX_SHARE else min(seconds, max(MAX_SHARE / fastest, MIN_STEP))
            if fastest * step > 0.5:
                rates = _rationed(amounts, rates, step)
            elif fastest * step > 0.002:  # below this, Euler's method is as good as the midpoint's and half the work
                halfway = dict(amounts)
                _apply(halfway, rates, step / 2)
                rates = _rationed(amounts, self._rates(halfway, volume, inverse_kelvin) or rates, step)
            released = (released or 0.0) + _apply(amounts, rates, step)
            seconds -= step
        return released

    def _rates(self, amounts: dict[str, float], volume: float, inverse_kelvin: float) -> list[tuple[_Law, float]]:
        return [(law, rate) for law in self._laws if (rate := law.rate(amounts, volume, inverse_kelvin))]


def _depletion_rates(amounts: dict[str, float], rates: list[tuple[_Law, float]]) -> dict[str, float]:
    """The fraction of each reactant that is used per second."""
    depletion: dict[str, float] = {}
    for law, rate in rates:
        for name, count in law.uses:
            depletion[name] = depletion.get(name, 0.0) + count * rate / max(amounts.get(name, 0.0), SPENT)
    return depletion


def _rationed(amounts: dict[str, float], rates: list[tuple[_Law, float]], step: float) -> list[tuple[_Law, float]]:
    """Slow the reactions that together would use more of a reactant than there is."""
    depletion = _depletion_rates(amounts, rates)
    if max(depletion.values(), default=0.0) * step <= 1:
        return rates
    return [(law, rate / max([1.0, *(depletion[name] * step for name, _ in law.uses)])) for law, rate in rates]


def _apply(amounts: dict[str, float], rates: list[tuple[_Law, float]], step: float) -> float:
    released = 0.0
    for law, rate in rates:
        extent = rate * step
        released += law.heat * extent
        for name, change in law.changes:
            amount = amounts.get(name, 0.0) + change * extent
            amounts[name] = amount if amount > 0 else 0.0
    return released
