"""Raw readings, by far the largest part of the record, and blocks that summarize them for fast plots."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

from labd.core.reading import Reading
from labd.store.database import Database

Row = tuple[int, int, float | str]  # series, UTC in ms, value or reason
Point = tuple[int, Any]  # the same, within one series

BLOCK = 64  # readings. Counted and not timed, so that blocks cost under a byte a reading at any poll.
_MAX_LOOSE = 4 * BLOCK  # readings of a series that may wait for their blocks
_NEVER = 2**62  # ms
_TIME, _VALUE = itemgetter(0), itemgetter(1)


@dataclass(frozen=True)
class Series:
    id: int
    channel: str
    unit: str


@dataclass(frozen=True)
class Outline:
    """A downsampled series. Its size does not grow with the time that it covers."""

    extremes: list[Reading]  # the first and the last reading; of each column the lowest, the highest, and two bad ones
    times: list[float]  # evenly spaced as the readings were, with `levels`
    levels: list[float]  # the readings themselves or, of very many, the means of blocks; NaN where there is no value
    averaged: bool  # they are means


class Readings:
    """Only one process appends, and from one thread at a time."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._loose: dict[int, tuple[int, int]] = {}  # series -> its newest time, and its readings in no block

    def register(self, bench: str, channel: str, unit: str) -> Series:
        key = (bench, channel, unit)
        find = "SELECT id FROM series WHERE bench = ? AND channel = ? AND unit = ?"
        add = "INSERT INTO series (bench, channel, unit) VALUES (?, ?, ?) RETURNING id"
        return Series((self.database.execute(find, key) or self.database.execute(add, key))[0][0], channel, unit)

    def series(self, bench: str) -> list[Series]:
        """A channel whose unit was changed in the lab file has one series for each unit."""
        rows = self.database.execute("SELECT id, channel, unit FROM series WHERE bench = ? ORDER BY id", (bench,))
        return [Series(*row) for row in rows]

    def append(self, rows: Sequence[Row]) -> None:
        times = defaultdict(list)
        for series, at, _ in rows:
            times[series].append(at)
        with self.database.transaction():
            self.database.execute_many("INSERT OR REPLACE INTO readings VALUES (?, ?, ?)", rows)
            for series, added in times.items():
                newest, loose = self._loose.pop(series, (_NEVER, 0))
                if min(added) > newest and loose + len(added) < _MAX_LOOSE:
                    self._loose[series] = max(added), loose + len(added)
                else:
                    self._rebuild_blocks(series, min(added), max(added))

    def _rebuild_blocks(self, series: int, first: int, last: int) -> None:
        """Rebuild the blocks around these times. After a clock was set back they lie between older blocks."""
        after, until = self.database.execute(
            "SELECT (SELECT max(last) FROM blocks WHERE series = ?1 AND last < ?2),"
            " (SELECT min(last) FROM blocks WHERE series = ?1 AND last >= ?3)",
            (series, first, last),
        )[0]
        bounds = (series, (after or -1) + 1, until or _NEVER)
        self.database.execute("DELETE FROM blocks WHERE series = ? AND last BETWEEN ? AND ?", bounds)
        points, blocks = self.points(*bounds), []
        while len(some := list(islice(points, BLOCK))) == BLOCK or (some and until):
            blocks.append((series, *_block(some)))
        self.database.execute_many("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", blocks)
        if not until:
            self._loose[series] = some[-1][0] if some else blocks[-1][1], len(some)

    def points(self, series: int, first: int, last: int) -> Iterator[Point]:
        """As they are stored. The bounds are in ms."""
        return self.database.stream(
            "SELECT at, value FROM readings WHERE series = ? AND at BETWEEN ? AND ? ORDER BY at", (series, first, last)
        )

    def between(self, series: Series, start: float, end: float) -> Iterator[Reading]:
        return map(_reading, self.points(series.id, round(start * 1000), round(end * 1000)))

    def count_bad(self, series: Series, start: float, end: float) -> int:
        """The readings without a value. Only blocks that have one, and the readings in no block yet, are read."""
        sql = """
            WITH stretch(first, last) AS (
                SELECT first_bad, last_bad FROM blocks
                WHERE series = ?1 AND last >= ?2 AND first_bad <= ?3
                UNION ALL SELECT coalesce(max(last), 0) + 1, ?3 FROM blocks WHERE series = ?1)
            SELECT count(*) FROM stretch CROSS JOIN readings
            WHERE series = ?1 AND at BETWEEN max(first, ?2) AND min(last, ?3) AND typeof(value) = 'text'"""
        return int(self.database.execute(sql, (series.id, round(start * 1000), round(end * 1000)))[0][0])

    def at(self, series: Series, time: float) -> Reading | None:
        """The last reading up to this time, however old."""
        rows = self.database.execute(
            "SELECT at, value FROM readings WHERE series = ? AND at <= ? ORDER BY at DESC LIMIT 1",
            (series.id, round(time * 1000)),
        )
        return _reading(rows[0]) if rows else None

    def outline(self, series: Series, start: float, end: float, columns: int) -> Outline:
        """A block stands in for its readings if it is no wider than two columns, or if they have been pruned."""
        first, last = round(start * 1000), round(end * 1000)
        width = (last - first) // columns + 1
        points: list[Point] = []
        means: list[Point] = []
        done = first - 1
        blocks = self.database.stream(
            "SELECT last, first, mean, low_at, low, high_at, high, first_bad, last_bad, reason FROM blocks"
            " WHERE series = ?1 AND last BETWEEN ?2 AND ?3 AND first >= ?2 AND (last - first <= ?4"
            " OR NOT EXISTS (SELECT 1 FROM readings WHERE series = ?1 AND at = blocks.last)) ORDER BY last",
            (series.id, first, last, 2 * width),
        )
        for to, since, mean, low_at, low, high_at, high, first_bad, last_bad, reason in blocks:
            # A query between every two blocks would cost as much as they save. Readings can lie there only if
            # a block was passed over, which is one that is wider than this.
            if not means or since - done > 2 * width:
                points += self.points(series.id, done + 1, since - 1)
            if mean is not None:
                points += (low_at, low), (high_at, high)
            if reason is not None:
                points += (first_bad, reason), (last_bad, reason)
            means.append(((since + to) // 2, mean))
            done = to
        points += self.points(series.id, done + 1, last)
        points.sort(key=_TIME)
        averaged = len(means) * BLOCK > len(points) - 2 * len(means)
        even = means if averaged else points
        return Outline(
            [_reading(point) for point in _thinned(points, first, width)],
            [at / 1000 for at, _ in even],
            [math.nan if value is None or isinstance(value, str) else value for _, value in even],
            averaged,
        )


def _reading(point: Point) -> Reading:
    at, value = point
    return Reading(at / 1000, None, value) if isinstance(value, str) else Reading(at / 1000, value)


def _good_and_bad(points: list[Point]) -> tuple[list[Point], list[Point]]:
    bad = [point for point in points if type(point[1]) is str]
    return [point for point in points if type(point[1]) is not str] if bad else points, bad


def _block(points: list[Point]) -> tuple[Any, ...]:
    good, bad = _good_and_bad(points)
    values = (sum(map(_VALUE, good)) / len(good), *min(good, key=_VALUE), *max(good, key=_VALUE)) if good else ()
    faults = (bad[0][0], *bad[-1]) if bad else (None,) * 3
    return points[-1][0], points[0][0], *(values or (None,) * 5), *faults


def _thinned(points: list[Point], first: int, width: int) -> list[Point]:
    """The first and last point, and the extremes of each column. `points` are in order of time."""
    kept = dict(points[:1] + points[-1:])
    good, bad = _good_and_bad(points)
    for column in _columns(good, first, width):
        kept.update((min(column, key=_VALUE), max(column, key=_VALUE)))
    for column in _columns(bad, first, width):
        kept.update((column[0], column[-1]))
    return sorted(kept.items())


def _columns(points: list[Point], first: int, width: int) -> Iterator[list[Point]]:
    done = 0
    while done < len(points):
        edge = points[done][0] + width - (points[done][0] - first) % width
        begin, done = done, bisect_left(points, edge, done, key=_TIME)
        yield points[begin:done]
