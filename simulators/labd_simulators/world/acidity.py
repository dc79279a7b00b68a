"""pH from the balance of charges, for ideal solutions at 25 °C."""

import math
from collections.abc import Mapping
from itertools import accumulate

from labd_simulators.scenario import Species

COMMON = {"NaOH": Species(charge=1), "HCl": Species(charge=-1)}
WATER = 1e-14
LN10 = math.log(10)


class Acidity:
    def __init__(self, species: Mapping[str, Species]) -> None:
        self._ions = [
            (name, one.charge, [10**-total for total in accumulate(sorted(one.pka))])
            for name, one in {**COMMON, **species}.items()
            if one.charge or one.pka
        ]

    def ph(self, amounts: Mapping[str, float], volume: float, near: float = 7.0) -> float:
        """Solve for the pH by Newton's method from `near`, bisecting whenever a step would leave the bracket."""
        ions = [(amounts[name] / volume, charge, betas) for name, charge, betas in self._ions if name in amounts]
        low, high, ph = -2.0, 16.0, near
        for _ in range(100):
            excess, buffering = _charge(ions, ph)
            step = excess / buffering
            if abs(step) < 1e-4:
                return ph + step
            low, high = (ph, high) if excess > 0 else (low, ph)
            ph = ph + step if low < ph + step < high else (low + high) / 2
        return ph

    def conductivity(self, amounts: Mapping[str, float], volume: float) -> float:
        """In µS/cm, roughly: every dissolved ion conducts as table salt does."""
        if volume <= 0:
            return 0.0
        return 5 + 1.1e5 * sum(amounts.get(name, 0.0) * abs(charge) for name, charge, _ in self._ions) / volume


def _charge(ions: list[tuple[float, int, list[float]]], ph: float) -> tuple[float, float]:
    """The net charge in mol/L at this pH, and how fast it falls as the pH rises."""
    protons = 10**-ph
    excess, buffering = protons - WATER / protons, protons + WATER / protons
    for molar, charge, betas in ions:
        total, mean, square = 1.0, 0.0, 0.0
        for lost, beta in enumerate(betas, 1):
            share = beta / protons**lost
            total += share
            mean += lost * share
            square += lost * lost * share
        mean /= total
        excess += molar * (charge - mean)
        buffering += molar * max(square / total - mean * mean, 0.0)
    return excess, buffering * LN10
