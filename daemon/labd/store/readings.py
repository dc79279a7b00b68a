"""Raw readings: by far the largest part of the record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from labd.core.reading import Reading
from labd.store.database import Database

Row = tuple[int, int, float | str]  # series, UTC in ms, value or reason


@dataclass(frozen=True)
class Series:
    id: int
    channel: str
    unit: str


class Readings:
    def __init__(self, database: Database) -> None:
        self.database = database

    def register(self, bench: str, channel: str, unit: str) -> Series:
        key = (bench, channel, unit)
        find = "SELECT id FROM series WHERE bench = ? AND channel = ? AND unit = ?"
        add = "INSERT INTO series (bench, channel, unit) VALUES (?, ?, ?) RETURNING id"
        return Series((self.database.execute(find, key) or self.database.execute(add, key))[0][0], channel, unit)

    def series(self, bench: str) -> list[Series]:
        """A channel whose unit was changed in the lab file has one for each unit."""
        rows = self.database.execute("SELECT id, channel, unit FROM series WHERE bench = ? ORDER BY id", (bench,))
        return [Series(*row) for row in rows]

    def append(self, rows: Sequence[Row]) -> None:
        self.database.execute_many("INSERT OR REPLACE INTO readings VALUES (?, ?, ?)", rows)

    def between(self, series: Series, start: float, end: float) -> Iterator[Reading]:
        rows = self.database.stream(
            "SELECT at, value FROM readings WHERE series = ? AND at BETWEEN ? AND ? ORDER BY at",
            (series.id, round(start * 1000), round(end * 1000)),
        )
        for at, value in rows:
            yield Reading(at / 1000, None, value) if isinstance(value, str) else Reading(at / 1000, value)
