"""Numbers and rates as an experimenter writes them."""

import math

from labd.core.text import figures, plain, tokens

_TEMPERATURES = {"degC": "°C", "°C": "°C", "℃": "°C", "C": "°C", "deg C": "°C"}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}


class Scale:
    """Writes one channel's numbers, with no more digits than mean something."""

    def __init__(self, unit: str, detail: float) -> None:
        unit = plain(unit, 12)
        while tokens(unit) > 7:
            unit = unit[:-1]
        unit = _TEMPERATURES.get(unit, unit)
        self._unit = f" {unit}" if unit else ""
        self._difference = " K" if unit == "°C" else self._unit
        self._detail = detail

    def number(self, value: float) -> str:
        if not self._detail:
            return figures(value, 6)
        decimals = -math.floor(math.log10(self._detail))
        value = round(value, decimals) + 0.0
        if decimals > 7 or abs(value) >= 1e7:
            return f"{value:.{min(max(int(math.log10(abs(value) / self._detail + 1)) + 1, 2), 8)}g}"
        return f"{value:.{max(decimals, 0)}f}"

    def level(self, value: float) -> str:
        return self.number(value) + self._unit

    def size(self, value: float) -> str:
        return figures(abs(value), 2) + self._difference

    def change(self, value: float) -> str:
        return ("+" if value > 0 else "-") + self.size(value)

    def rate(self, per_second: float, span: float) -> str:
        """Per the unit of time that suits a record of this length."""
        unit = "s" if span < 30 else "min" if span < 7200 else "h" if span < 259200 else "d"
        simple = self._difference and "/" not in self._difference
        return self.size(per_second * _SECONDS[unit]) + (f"/{unit}" if simple else f" per {unit}")
