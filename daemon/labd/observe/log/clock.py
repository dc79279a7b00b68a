"""Which column holds the time, and what it means in seconds."""

import re
from dataclasses import dataclass, field

import numpy as np

from labd.core.errors import InputError
from labd.observe.log.dates import DAY, past_midnight, read_moments
from labd.observe.log.pieces import find_pieces, read_pieces
from labd.observe.robust import Floats
from labd.tables import Table, cells

_UNITS = {
    "ns": (1e-9, r"ns|nanos(econds?)?"),
    "us": (1e-6, r"[uµμ]s|micros(econds?)?"),
    "ms": (1e-3, r"ms|msecs?|millis(econds?)?"),
    "s": (1.0, r"s|secs?|seconds?"),
    "min": (60.0, r"mins?|minutes?"),
    "h": (3600.0, r"h|hrs?|hours?"),
    "d": (DAY, r"d|days?"),
}
_TIME_WORD = re.compile(r"\w*time(stamp)?|ts|elapsed|epoch|unix|date|zeit|temps|tempo|tiempo|tijd|tid|x value")
_CLOCK = re.compile(r"\d+:\d\d.*")


@dataclass(frozen=True)
class Clock:
    columns: list[str] = field(default_factory=list)
    seconds: Floats = field(default_factory=lambda: np.empty(0))  # NaN for a row without a time; empty if not needed
    source: str = ""


def find_clock(
    table: Table, *, column: str | None = None, unit: str | None = None, order: str | None = None, needed: bool
) -> Clock:
    """The time axis. If it is not `needed`, its columns are only named, so that they do not pass for channels."""
    moments = [name for name in table.columns if _holds_moments(table, name)]
    if pieces := find_pieces(table, moments):
        columns = list(pieces.values())
        finer = [
            name for name in table.columns if name not in columns and _unit_in(name) and _holds_elapsed(table, name)
        ]
        if column is None and finer and needed:
            return Clock([*columns, *finer], *_read_elapsed(table, finer[0], unit))
        if not needed:
            return Clock([*columns, *finer])
        if column is None or table.find(column) in columns:
            return Clock(columns, read_pieces(table, pieces, order), ", ".join(map(repr, columns)))
    if column is not None:
        chosen = table.find(column) or table.find(f"column {column}")
        if chosen is None:
            raise InputError(f"{table.path}: --time names no column; there are {table.columns[:30]}")
        elapsed = [] if chosen in moments else [chosen]
    else:
        elapsed = [name for name in table.columns if name not in moments and _holds_elapsed(table, name)]
        # Prefer elapsed time to a date, as it is finer and has no daylight saving, but only if its unit is known.
        chosen = next(iter([name for name in elapsed if _unit_in(name)] + moments + elapsed), None)
    if not needed:
        return Clock(moments + elapsed)
    if chosen in moments:
        parts = _date_and_time(table, moments[moments.index(chosen) :])
        return Clock(moments + elapsed + parts, read_moments(table, parts, order, unit), " and ".join(map(repr, parts)))
    if chosen is None and table.header_line is None and len(table.columns) > 1 and _is_steady(table, table.columns[0]):
        chosen = table.columns[0]
    if chosen is None:
        raise InputError(
            f"{table.path}:{table.header_line or table.lines[0]}: found no time column among {table.columns[:10]};"
            " give the time between rows, as in --interval 1s, or name the column with --time"
        )
    seconds, source = _read_elapsed(table, chosen, unit)
    return Clock([*moments, *elapsed, chosen], seconds, source)


def _sample(table: Table, column: str) -> list[str]:
    return [text for text in table.text(column)[:200].tolist() if text]


def _holds_moments(table: Table, column: str) -> bool:
    sample = _sample(table, column)
    return 2 * sum(map(cells.is_date_or_time, sample)) > len(sample)


def _words(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())


def _unit_in(column: str) -> str | None:
    words = _words(column)
    if "fraction" in words and "day" in words:
        return "d"
    return next(
        (unit for word in words[::-1] for unit, (_, names) in _UNITS.items() if re.fullmatch(names, word)), None
    )


def _holds_elapsed(table: Table, column: str) -> bool:
    """Whether a column is named like a time and runs one way. A capital T is a temperature, unless in time units."""
    words, unit = _words(column), _unit_in(column)
    first = column == table.columns[0]
    named = any(map(_TIME_WORD.fullmatch, [*words, cells.fold(column)])) or column == "t" or "fraction" in words[1:2]
    by_unit = unit and ((len(words) == 1 and (first or len(words[0]) > 2)) or (words[0] == "t" and len(words) == 2))
    if not (named or by_unit):
        return False
    values = cells.numbers(table.text(column)[:5000], table.decimal or ".")
    steps = np.diff(values[np.isfinite(values)])
    if not steps.any():
        return first and bool(np.isfinite(values).any())
    forward = np.count_nonzero(steps > 0) / np.count_nonzero(steps)
    return bool(forward >= (0.6 if first else 0.95) or (first and forward < 0.05))


def _is_steady(table: Table, column: str) -> bool:
    """Whether a column without a name rises as evenly as only a clock does."""
    values = table.numbers(column)
    steps = np.diff(values[np.isfinite(values)])
    return len(steps) > 1 and bool(steps.min() > 0 and np.mean(np.abs(steps / np.median(steps) - 1) < 0.2) > 0.8)


def _date_and_time(table: Table, moments: list[str]) -> list[str]:
    """The columns that make up a timestamp: one, or a date, a time of day and perhaps AM or PM."""
    clocks = [column for column in moments if _CLOCK.fullmatch(_typical_cell(table, column))]
    days = [column for column in moments if not re.search(r":|\d[T_ ]\d{4}", _typical_cell(table, column))]
    parts = [days[0], clocks[0]] if days and clocks and moments[0] in (days[0], clocks[0]) else moments[:1]
    after = table.columns[table.columns.index(parts[-1]) + 1 :][:1]
    return parts + [column for column in after if _typical_cell(table, column).upper() in ("AM", "PM")]


def _typical_cell(table: Table, column: str) -> str:
    """A cell of median length, which is unlikely to be a remark."""
    sample = sorted(_sample(table, column), key=len)
    return sample[len(sample) // 2] if sample else ""


def _read_elapsed(table: Table, column: str, unit: str | None) -> tuple[Floats, str]:
    in_cells = (cells.quantity(_typical_cell(table, column), ".") or (0, ""))[1]
    values = table.numbers(column, bare=not in_cells)  # a cell such as "30 mg/L" is then a remark, not a time
    values[~np.isfinite(values)] = np.nan
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(known):
        raise table.error(0, f"{table.text(column)[0][:40]!r} under {column!r} is not a time; check --time")
    unit = unit or _unit_in(column) or _unit_in(in_cells) or _unit_by_size(table, column, known)
    within_a_day = unit == "d" and known.max() <= 1
    values *= _UNITS[unit or "s"][0]
    seconds = past_midnight(values) if within_a_day else values
    return seconds, f"{column!r}, in {unit}" if unit else f"{column!r}, taken as seconds (see --time-unit)"


def _unit_by_size(table: Table, column: str, known: Floats) -> str | None:
    """Guess the unit of a Unix time or a spreadsheet date: the one that puts the first value in the present era."""
    first = float(known[0])
    for unit in ("s", "ms", "us", "ns"):
        if 5e8 < first * _UNITS[unit][0] < 5e9:
            return unit
    fine = len(known) > 2 and 0 < np.median(np.diff(known)) < 0.05
    if 30000 < first < 80000 and ("date" in column.lower() or fine):
        return "d"
    if fine and first > 0.01 and known.max() < 1 and np.median(np.diff(known)) < first / 100:
        raise table.error(0, f"{first:g} under {column!r} may be seconds or a part of a day; give --time-unit s or d")
    return None
