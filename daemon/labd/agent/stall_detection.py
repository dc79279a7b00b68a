"""Noticing a model that gets nowhere."""

import json
import zlib
from collections.abc import Sequence

from labd.agent.state import Call, Notebook, Outcome, Sight

WARN_AT, HOLD_AT = 3, 8  # fruitless steps in a row; so a second measurement or a triplicate draws no remark
PATIENT = 60.0  # s between two repeats that make them a watch over something slow
WATCHING = 0.2  # how much such a repeat counts


def fingerprint(calls: Sequence[Call]) -> str:
    return f"{zlib.crc32(json.dumps(calls, sort_keys=True).encode()):08x}"


def changed(before: dict[str, list[float]], now: dict[str, list[float]]) -> bool:
    """Whether any channel or volume has moved by more than its noise."""
    return any(
        name not in before or abs(value - before[name][0]) > max(least, before[name][1])
        for name, (value, least) in now.items()
    )


def stalled(notebook: Notebook, calls: Sequence[Call], outcomes: Sequence[Outcome], sight: Sight) -> float:
    """The count of fruitless steps after this one, which the notebook does not hold yet.

    A step is fruitless if it got nothing done on the bench, or repeats a recent one while nothing changes.
    """
    trial = any("trial" in outcome for outcome in outcomes)  # even one that failed says something
    if not (trial or any("period" in outcome and outcome["status"] == "done" for outcome in outcomes)):
        return notebook["stalled"] + 1
    key = fingerprint(calls)
    same = [each for each in notebook["recent"] if each["key"] == key]
    if not same or (not trial and changed(notebook["levels"], sight["levels"])):
        return 0.0
    return round(notebook["stalled"] + (WATCHING if not trial and sight["at"] - same[-1]["at"] > PATIENT else 1), 1)
