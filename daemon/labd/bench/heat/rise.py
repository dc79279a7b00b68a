import math


class Rise:
    """Tracks how long a condition has held, and the lowest temperature in that time."""

    def __init__(self) -> None:
        self.since: float | None = None
        self.lowest = math.inf

    def follow(self, expected: bool, value: float, now: float) -> float:
        """Seconds for which `expected` has been true."""
        if not expected or self.since is None:
            self.restart(value, now if expected else None)
        self.lowest = min(self.lowest, value)
        return 0.0 if self.since is None else now - self.since

    def flat_for(self, expected: bool, value: float, rise: float, now: float) -> float:
        """Seconds for which a rise has been `expected`, and has stayed below `rise`."""
        waited = self.follow(expected, value, now)
        if waited and value >= self.lowest + rise:
            self.restart(value, now)
            return 0.0
        return waited

    def restart(self, value: float, now: float | None) -> None:
        self.since, self.lowest = now, value
