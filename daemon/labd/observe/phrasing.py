"""Numbers, rates and times as an experimenter writes them, and what a line of them costs in tokens."""

import math
import re

_TEMPERATURES = {"degC": "°C", "°C": "°C", "℃": "°C", "C": "°C", "deg C": "°C"}
_PIECE = re.compile(r" ?[A-Za-z][a-z]{0,5}|.", re.DOTALL)
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}


def tokens(text: str) -> int:
    """An upper estimate for common tokenisers, some of which spend a token on every digit."""
    return len(_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)


def plain(text: str, longest: int) -> str:
    """Text from a file or a user, on one line and without control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:longest]


def duration(seconds: float) -> str:
    """In the largest unit that leaves it a handy number."""
    size = abs(seconds)
    unit = "s" if size < 300 else "min" if size < 7200 else "h" if size < 172800 else "d"
    number = seconds / _SECONDS[unit]
    return f"{figures(number, 2 if abs(number) < 10 or unit in ('s', 'min') else 3)} {unit}"


def figures(number: float, count: int) -> str:
    """With so many significant figures, but all of those before the decimal point."""
    if 10 ** (count - 1) <= abs(number) < 1e7:
        return f"{number:.0f}"
    return f"{number + 0.0:.{count}g}"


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
