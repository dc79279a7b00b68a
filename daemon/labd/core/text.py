"""Phrases, numbers and durations for messages, and what a text costs in tokens."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

_PIECE = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}|\s(?=\d)|\n|\S")
_SMALL_PIECE = re.compile(r" ?[A-Za-z][a-z]{0,5}|.", re.DOTALL)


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


def figures(number: float, count: int) -> str:
    """With `count` significant digits, or more if there are more before the decimal point."""
    return f"{number:.0f}" if 10 ** (count - 1) <= abs(number) < 1e7 else f"{number + 0.0:.{count}g}"


def with_error(value: float, unit: str, error: float | None) -> str:
    """Five significant digits, or as many as its standard error leaves meaningful."""
    digits = min(max(math.floor(math.log10(abs(value) / error)) + 3, 5), 12) if error and abs(value) > error else 5
    return f"{value:.{digits}g}{f' ± {error:.2g}' if error else ''} {unit}".strip()


def span(seconds: float, digits: int = 3, minutes_from: float = 120) -> str:
    """A duration, in the unit that a person would choose."""
    for unit, size, below in (("s", 1, minutes_from), ("min", 60, 7200), ("h", 3600, 4 * 86400)):
        if abs(seconds) < below:
            return f"{figures(seconds / size, digits)} {unit}"
    return f"{figures(seconds / 86400, digits)} days"


def local_time(utc: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(utc, UTC).astimezone().strftime(form)


def zone(utc: float) -> str:
    """This computer's time zone at that time. Windows has only long names for them, so there it is the offset."""
    name, offset = local_time(utc, "%Z"), local_time(utc, "%z")
    return name if name.isalpha() and len(name) <= 5 else f"UTC{offset[:3]}:{offset[3:]}"


def plain(text: str, longest: int) -> str:
    """Text from a file, a user or an instrument, on one line and without control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:longest]


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def clip(text: str, most: int) -> str:
    """At most `most` characters, on one line so that the text cannot pass for a part of a prompt."""
    line = " ".join(text.split())
    # Between words, since half of a secret no longer matches the pattern that redacts it.
    return line if len(line) <= most else (line[:most].rpartition(" ")[0] or line[: most - 1]) + "…"


def quoted(text: object) -> str:
    return json.dumps(text, ensure_ascii=False)


def shown(value: object) -> str:
    if isinstance(value, float):
        return figure(value)
    return value if isinstance(value, str) else quoted(value)


def exact(value: object) -> str:
    """Like `shown`, but a float keeps every digit."""
    return str(value).removesuffix(".0") if isinstance(value, float) else shown(value)


def spelt(call: Mapping[str, Any]) -> str:
    """A call with its exact arguments: `dose(pump=feed, volume=1 mL)`."""
    return f"{call['name']}({', '.join(f'{key}={exact(value)}' for key, value in call['arguments'].items())})"


def tokens(text: str, *, at_most: bool = False) -> int:
    """Estimate the LLM tokens without a tokenizer. For a prompt it is up to 10 % above o200k_base.

    In a short line of numbers it can be too low. `at_most` charges for each digit and each byte, as some tokenizers do.
    """
    if at_most:
        return len(_SMALL_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)
    return len(_PIECE.findall(text))


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a file, a model or an instrument, without the control characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)
