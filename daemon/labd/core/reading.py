from typing import NamedTuple


class Reading(NamedTuple):
    """One sample of a channel: a value, or the reason why there is none. An error is never a number."""

    at: float  # UTC, s
    value: float | None
    reason: str = ""
