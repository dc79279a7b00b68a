from typing import NamedTuple


class Mark(NamedTuple):
    """Something that was done to the bench, at a time on the readings' own axis."""

    at: float
    label: str  # reads after "after": "the dose"
