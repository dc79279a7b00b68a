"""Where one table of a sheet ends and the next begins.

A table begins with a row of different words over the values below it. A remark or a repeated header can look the same,
so the rows on both sides have to show that something has changed.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from labd.tables import cells
from labd.tables.grid import Grid
from labd.tables.header import HEADER_ROWS, WORD, pattern_of, shape, value_columns
from labd.tables.source import SAMPLE_ROWS

MAX_TRIED = 3000  # rows that may be headers; later ones stay in their table, where they are reported as skipped
_NEAR = 8  # rows of data that are looked at on each side
_HEADLESS = 5  # rows that make a table even without a header


@dataclass(frozen=True)
class _Body:
    """The first rows under a header."""

    start: int
    key: int  # their first column of values
    rows: list[list[str]]
    names: set[str]  # folded

    @property
    def values(self) -> set[int]:
        return {column for row in self.rows for column in value_columns(pattern_of(row))}


def table_starts(grid: Grid, expect: Collection[str]) -> list[int]:
    """The row at which each table's titles begin."""
    first, wanted = grid.first, set(map(cells.fold, expect))
    candidates = np.flatnonzero((first[1:] >= 0) & ((first[:-1] < 0) | (first[:-1] > first[1:])))
    starts, table, tried, passed = [0], _body(grid, 0, 0, set()), 0, set[object]()
    for index in candidates.tolist():
        seen = tuple(map(shape, grid.row(index))), index and int(first[index - 1])
        if seen in passed and seen[1] == table.key:
            continue
        if (tried := tried + 1) > MAX_TRIED:
            break
        end, below = _end_of(grid, table, index), _body(grid, index + 1, int(first[index + 1]), set())
        between = [grid.row(each) for each in range(max(end, index + 1 - HEADER_ROWS), index + 1)]
        headings = [row for row in between if _heads(row, below, table)]
        below.names.update(cells.fold(cells.name_and_unit(text)[0]) for row in headings for text in row if text)
        if headings and not table.names and end - table.start < _HEADLESS:
            table = below
        elif headings and _is_another(grid, table, below, end, headings, wanted):
            starts.append(end)
            table = below
            passed.clear()
        else:
            passed.add(seen)
    return starts


def _body(grid: Grid, start: int, key: int, names: set[str]) -> _Body:
    alike = np.append(grid.first[start : start + _NEAR] == key, False)
    return _Body(start, key, [grid.row(start + each) for each in range(int(alike.argmin()))], names)


def _end_of(grid: Grid, table: _Body, before: int) -> int:
    """The row after its last row of data."""
    width = max(map(len, table.rows), default=1000)
    for index in range(before - 1, max(table.start, before - SAMPLE_ROWS) - 1, -1):
        if grid.first[index] == table.key and min(width, 2) <= len(grid.row(index)) <= (width if table.key else 1000):
            return index + 1
    return table.start if before - table.start < SAMPLE_ROWS else before - SAMPLE_ROWS


def _heads(row: list[str], below: _Body, above: _Body) -> bool:
    """Whether it has a word of its own over nearly every column of values. "T-07, failed" is spelt like data."""
    values, pattern = below.values, pattern_of(row)
    words = [row[column] for column in values if pattern[column : column + 1] == WORD]
    labels = {shape(each[0]) for each in (*below.rows, *above.rows) if each[0]}
    enough = len(words) >= 0.75 * len(values) > 0 and len(row) >= min(len(below.rows[0]), 2)
    return enough and (len(set(row)) > 1 or len(row) == 1) and shape(row[0]) not in labels


def _is_another(grid: Grid, table: _Body, below: _Body, end: int, headings: list[list[str]], wanted: set[str]) -> bool:
    earlier, last, following = (_place(grid.row(each), table.key) for each in (table.start, end - 1, below.start))
    continues = table.key == below.key and len(last) == len(following) and earlier < last < following
    titled, lines = below.start - end > len(headings), grid.lines[max(end - 2, 0) : end + 1]
    apart = len(lines) == 3 and lines[2] - lines[1] > lines[1] - lines[0]
    before = [grid.row(each) for each in range(max(table.start - HEADER_ROWS, 0), table.start)]
    if {tuple(map(cells.fold, row)) for row in headings} <= {tuple(map(cells.fold, row)) for row in before}:
        return titled and not continues and not wanted  # another run with the same channels
    if table.names & below.names or below.names & wanted:
        return True
    differs = (table.key, table.values) != (below.key, below.values)
    if table.names & wanted:  # a row of results must never be lost to a wrong guess
        return differs and (apart or titled)
    has_units = any(cells.name_and_unit(text)[1] for text in headings[0])
    return differs if table.key else not continues and (differs or apart or titled or has_units)


def _place(row: list[str], key: int) -> tuple[float, ...]:
    """Something that grows from row to row, if this column is a clock."""
    text = "".join(row[key : key + 1])
    return (found[0],) if (found := cells.quantity(text, ".")) else tuple(map(float, re.findall(r"\d+", text)))
