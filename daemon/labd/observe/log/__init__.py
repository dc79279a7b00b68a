"""A sensor log: a table with a time axis and channels. `choosing` finds the table, and `clock` the axis."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from labd.core.errors import InputError
from labd.observe.log.choosing import choose_table
from labd.observe.log.clock import Clock, find_clock
from labd.observe.log.long import find_keys, split_by
from labd.observe.robust import Floats, Mask, runs
from labd.tables import Table, cells

__all__ = ["Channel", "Log", "read_log"]

_COUNTER = re.compile(r"#|no\.?|nr\.?|n|i|id|idx|index|row|record|sample|scan|column 1")
_HABIT = 5  # separate stretches of empty cells; fewer are lost readings
_FAULT_WORD = re.compile(r"err|fail|fault|over|ovl|open|time ?out|invalid|break", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str
    times: Floats  # s from the file's first row
    values: Floats  # NaN where the cell holds no number
    unlogged: int = 0  # empty cells that were left out, since they are no lost readings


@dataclass
class Log:
    path: Path
    channels: list[Channel]
    time: str  # where the time axis came from, in words
    skipped: list[int] = field(default_factory=list)  # lines among the data that hold no reading
    above: int = 0  # rows of titles and header blocks
    ignored: list[str] = field(default_factory=list)  # columns of text or row numbers
    table: str = ""  # which was read, if there are others
    other_tables: list[str] = field(default_factory=list)

    def channel(self, name: str) -> Channel:
        """Find a channel by its heading, with or without the unit, or by a unique part of it. "2" means "column 2"."""
        wanted = cells.fold(name)
        for fits in (
            lambda heading: heading == name,
            lambda heading: cells.fold(heading) in (wanted, f"column {wanted}"),
            lambda heading: cells.fold(cells.name_and_unit(heading)[0]) == wanted,
            lambda heading: re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", cells.fold(heading)),
        ):
            if found := [channel for channel in self.channels if fits(channel.name)]:
                if len(found) == 1:
                    return found[0]
                raise InputError(f"{self.path}: {name!r} could be any of {_names(found)}; give the whole name")
        raise InputError(f"{self.path}: there is no column of readings {name!r}; there are {_names(self.channels)}")


def _names(channels: list[Channel]) -> str:
    return ", ".join(repr(channel.name) for channel in channels[:30])


def read_log(
    path: str | Path,
    *,
    interval: float | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    which: str | None = None,
) -> Log:
    """Read a log. The keywords are the options of `labd observe`, which settle what the file leaves open."""
    table, chosen, other_tables = choose_table(Path(path), decimal, sheet, which)
    if 20 * np.count_nonzero(table.split) > max(len(table), 20):
        raise table.error(int(table.split.argmax()), cells.SPLIT_ADVICE)
    if not len(table):
        raise InputError(
            f"{table.path}: there are no rows of readings; a log is a table with a column for each channel"
        )
    clock = find_clock(table, column=time, unit=time_unit, order=dates, needed=interval is None)
    others = [column for column in table.columns if column not in clock.columns]
    numbers = {column: table.numbers(column) for column in others}
    numbers = {column: values for column, values in numbers.items() if _holds_readings(table, column, values)}
    if not numbers:
        raise InputError(f"{table.path}: none of the columns {others[:10] or table.columns} holds readings")
    counters = {column for column in numbers if _is_counter(column, numbers[column])} if len(numbers) > 1 else set()
    measured = {column: values for column, values in numbers.items() if column not in counters}
    used = ~table.split & ~_remark_rows(table, clock, measured or numbers)
    if not used.any():
        raise table.error(0, "no row has both a time and a reading; name the time column with --time")
    log = Log(table.path, [], clock.source, table.lines[~used].tolist(), table.above, [], chosen, other_tables)
    rows = slice(None) if used.all() else used
    times = None if interval else clock.seconds[rows]
    keys = find_keys(table, rows, others, numbers, times)
    readings = [column for column in numbers if column not in keys]
    if len(readings) > 1:
        counters |= {column for column in readings if not used.all() and _is_counter(column, numbers[column][rows])}
        readings = [column for column in readings if column not in counters] or readings
    log.ignored = [column for column in others if column not in readings and column not in keys]
    if interval:
        log.time = f"one row every {interval:g} s"
    elif times is not None:
        newest_first = _is_reversed(times)
        log.time += ", newest first" if newest_first else ""
        times -= times[-1 if newest_first else 0]
    for label, unit, group in split_by(table, rows, keys):
        for column in readings:
            name = label if label and len(readings) == 1 else f"{label} {column}".strip()
            values, texts = numbers[column][rows][group], table.text(column)[rows][group]
            t = np.arange(len(values), dtype=np.float64) * (interval or 0.0) if times is None else times[group]
            if times is not None and (beside := _own_clock(table, clock, column)):
                t = find_clock(table, column=beside, unit=time_unit, order=dates, needed=True).seconds[rows][group]
                t, values, texts = (each[~np.isnan(t)] for each in (t - np.nanmin(t), values, texts))
            own = unit or cells.name_and_unit(column)[1]
            log.channels.append(_channel(name, own, t, values, texts, shared=len(readings) > 1))
    return log


def _own_clock(table: Table, clock: Clock, column: str) -> str | None:
    """Where tables stand side by side, the nearest time column to its left, if that is not the first."""
    left = [each for each in table.columns[: table.columns.index(column)] if each in clock.columns]
    return left[-1] if left[1:] and left[-1].rpartition(" #")[0] in left else None


def _holds_readings(table: Table, column: str, values: Floats) -> bool:
    """Whether a column holds numbers, perhaps with words for errors, or is NaN throughout, like a dead channel."""
    absent = np.isnan(values)
    texts = table.text(column)[absent]
    texts = texts[texts != ""]
    words = [text for text in set(texts[:1000].tolist()) if not cells.is_missing(text)]
    if absent.all():
        return bool(len(texts)) and not words
    return len(words) <= 3 or len(texts) <= int(np.count_nonzero(~absent))


def _remark_rows(table: Table, clock: Clock, numbers: dict[str, Floats]) -> Mask:
    """Rows that hold a remark or a repeated header, as opposed to a reading that failed."""
    notes = np.isnan(clock.seconds) if len(clock.seconds) else np.zeros(len(table), np.bool_)
    blank = np.logical_and.reduce([np.isnan(values) for values in numbers.values()])
    first = next(iter(numbers))
    for column in table.columns if blank.any() else []:
        # A logger's own events ("Host connected") have rows to themselves, in columns that are otherwise empty.
        filled = table.text(column) != ""
        if column not in numbers and 10 * np.count_nonzero(filled[~blank]) < np.count_nonzero(~blank):
            notes |= filled & blank
    for index in (blank & ~notes).nonzero()[0]:
        words = [text for column in numbers if not cells.is_missing(text := table.text(column)[index])]
        remark = len(words) == 1 and not _FAULT_WORD.search(words[0]) and (len(numbers) > 1 or not clock.columns)
        stamps = [text for column in clock.columns if (text := table.text(column)[index])]
        untimed = bool(stamps) and not any(map(cells.is_value, stamps))
        notes[index] = remark or untimed or table.text(first)[index] == first
    return notes


def _is_counter(column: str, values: Floats) -> bool:
    return bool(
        _COUNTER.fullmatch(cells.fold(cells.name_and_unit(column)[0]))
        and len(values) > 1
        and (np.diff(values) == 1).all()
    )


def _is_reversed(times: Floats) -> bool:
    later, earlier = times[1:], times[:-1]
    return bool(times[-1] < times[0] and np.count_nonzero(later < earlier) > 9 * np.count_nonzero(later > earlier))


def _channel(name: str, unit: str, times: Floats, values: Floats, texts: cells.Texts, *, shared: bool) -> Channel:
    filled = texts.astype(bool)
    if not unit and filled.any():
        unit = (cells.quantity(texts[int(filled.argmax())], ".") or (0, ""))[1]
    unlogged = 0
    if _logs_now_and_then(filled, shared):
        starts, stops = runs(~filled)
        if stops[-1] == len(filled) and (last := stops[-1] - starts[-1]) > len(filled) / 10:
            filled[starts[-1] :] = last > 3 * (stops - starts)[:-1].max(initial=0)  # far beyond its habit, it has died
        times, values, unlogged = times[filled], values[filled], int(np.count_nonzero(~filled))
    order = slice(None, None, -1 if _is_reversed(times) else 1)
    return Channel(name, unit, times[order], values[order], unlogged)


def _logs_now_and_then(filled: Mask, shared: bool) -> bool:
    """Whether empty cells are the logger's habit: channels take turns, or it writes only values that have changed."""
    if not 3 <= (count := np.count_nonzero(filled)) < len(filled):
        return False
    starts, stops = runs(filled)
    turns = count <= 0.6 * len(filled) and np.median(stops - starts) == 1
    late = starts[0] == 1 and count == len(filled) - 1  # a channel that is calculated from two rows
    return bool(turns or (shared and (late or (len(starts) > _HABIT and count < 0.9 * len(filled)))))
