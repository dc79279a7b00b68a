"""Which of a file's tables is the log."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from labd.core.errors import InputError
from labd.core.text import counted
from labd.observe.log.clock import find_clock
from labd.tables import Table, cells, open_book, read_sheet


class Chosen(NamedTuple):
    table: Table
    name: str  # how the output speaks of it; empty if the file has no other
    others: list[str]


def choose_table(path: Path, decimal: str | None, sheet: str | None, wanted: str | None) -> Chosen:
    """By default the table with the most different times, on the first sheet that has any."""
    with open_book(path, decimal) as book:
        named = [name for name in book.sheets if name]
        if sheet is None and (same := [name for name in named if cells.fold(name) == cells.fold(wanted or "")]):
            sheet, wanted = same[0], None
        if sheet is not None and named and sheet not in named:
            raise InputError(f"{path}: there is no sheet {sheet!r}; --sheet takes one of {named}")
        tables: list[Table] = []
        for name in [sheet] if sheet and named else book.sheets:
            found = read_sheet(path, book, name, decimal)
            if found and (not tables or max(map(_merit, found)) > max(map(_merit, tables))):
                tables = found
            if tables and max(map(_merit, tables))[0]:
                break
    if not tables:
        raise InputError(f"{path}: the file is empty")
    best = max(tables, key=_merit)
    tables = [each for each in tables if each.above >= best.above or _is_of_values(each)]  # the rest is a header block
    listed = [f"{number} {each.name} ({counted(len(each), 'row')})" for number, each in enumerate(tables, 1)]
    sheets = [f"sheet {name!r}" for name in named if name != best.sheet]
    index = (
        next(index for index, each in enumerate(tables) if each is best) if wanted is None else _find(tables, wanted)
    )
    if index is None:
        raise InputError(f"{path}: --table takes a number or a name from: {'; '.join([*listed, *sheets][:30])}")
    name = listed[index] if len(tables) > 1 else f"sheet {best.sheet!r}" if sheets else ""
    return Chosen(tables[index], name, [*listed[:index], *listed[index + 1 :], *sheets])


def _is_of_values(table: Table) -> bool:
    """Unlike lines of `key, value`, of which at most half the cells are numbers or times."""
    filled = [text for column in table.texts for text in column[:50].tolist() if text]
    return len(table) > 1 and 2 * sum(map(cells.is_value, filled)) > len(filled)


def _merit(table: Table) -> tuple[int, int]:
    """About how many different times it has, and how many numbers."""
    share, clocks = len(table) / max(min(len(table), 200), 1), find_clock(table, needed=False).columns
    times = max((len(set(table.text(column)[:200].tolist())) for column in clocks), default=0)
    numbers = sum(np.count_nonzero(~np.isnan(cells.numbers(each[:200], "."))) for each in table.texts)
    timed = numbers and len(table.columns) > 1 and (len(table) > 8 or _is_of_values(table))
    return round(times * share) if timed else 0, round(numbers * share)


def _find(tables: list[Table], wanted: str) -> int | None:
    folded = cells.fold(wanted.strip("[]'"))
    if folded in (numbers := [str(number) for number in range(1, len(tables) + 1)]):
        return numbers.index(folded)
    same = [index for index, each in enumerate(tables) if cells.fold(each.name[1:-1]) == folded]
    part = same or [index for index, each in enumerate(tables) if folded in cells.fold(each.name)]
    return part[0] if len(part) == 1 else None
