"""Small phrases that messages share."""

import difflib
from collections.abc import Iterable


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and which was probably meant."""
    by_lower_case = {choice.lower(): choice for choice in known}
    shown = str(name)[:60]
    if close := difflib.get_close_matches(shown.lower(), by_lower_case, n=1):
        return f"unknown {what} {shown!r}; did you mean {by_lower_case[close[0]]!r}?"
    if by_lower_case:
        return f"unknown {what} {shown!r}; choose from {', '.join(sorted(by_lower_case.values()))}"
    return f"unknown {what} {shown!r}; there is none to choose from"


def figure(value: float) -> str:
    """Four significant digits, and no exponent for the sizes that a bench sees."""
    return f"{float(f'{value:.4g}') + 0.0:.10g}"


def span(seconds: float) -> str:
    """A length of time in the unit that a person would choose."""
    for unit, size, below in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 4 * 86400)):
        if abs(seconds) < below:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 86400:.3g} days"
