"""A table's header: under titles and header blocks, with any rows of groups and units; or none at all.

Each row is reduced to a pattern, one letter for each cell: number, date or time, word, or blank. The commonest pattern
is that of the data. The header is the row that has words where the data has values, just above several rows of data.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from labd.tables import cells

_NUMBER, _MOMENT, WORD, _BLANK = "nmw_"
_RUN = 3  # consecutive rows of data, after which the table has surely begun
HEADER_ROWS = 5  # at most, of names, groups and units


@dataclass(frozen=True)
class Header:
    names: list[str]
    top: int  # index of its first row, or of the first row of data if there is no header
    row: int | None  # of the one that has the names
    body: int  # of the first row under it


def find_header(rows: list[list[str]], expect: Collection[str]) -> Header:
    patterns = list(map(pattern_of, rows))
    index = known = _expected(rows, expect)
    data = _data_pattern(patterns[0 if index is None else index + 1 :])
    if index is None:
        index = _likeliest(rows, patterns, data)
    if known is None and index is not None and _is_astray(rows, patterns, index, data):
        patterns[: index + 1], index = [""] * (index + 1), None
    if index is None:
        first = next(i for i, pattern in enumerate(patterns) if _is_data(pattern, data))
        width = max(len(pattern) for pattern in patterns[first:] if _is_data(pattern, data))
        return Header(distinct([""] * width), first, None, first)
    index = _row_of_names(rows, patterns, index, data) if known is None else index
    names, top, body = _joined(rows, patterns, index, data)
    # Columns of numbers beyond the header get a name too, unless they may be the halves of split decimals.
    under = next((row for row, pattern in zip(rows[body:], patterns[body:], strict=True) if pattern == data), [])
    if any(kind == _NUMBER and not text.isdigit() for kind, text in list(zip(data, under, strict=False))[len(names) :]):
        names = names + [""] * (len(data) - len(names)) if not under[-1].endswith("%") else names
    return Header(distinct(names), top, index, body)


def pattern_of(row: list[str]) -> str:
    return "".join(map(_kind, row)).rstrip(_BLANK)


def _is_astray(rows: list[list[str]], patterns: list[str], index: int, data: str) -> bool:
    """Whether it is the last `key, value` line of a header block: narrower than the data, and apart from it."""
    apart = index + 2 < len(rows) and len(rows[index + 1]) == 1 and not _is_data(patterns[index + 1], data)
    return apart and len(rows[index]) == 2 < len(data) and index > 0 and len(rows[index - 1]) == 2


def _is_wordy(pattern: str) -> bool:
    return pattern.count(WORD) >= 2 and not value_columns(pattern)


def _row_of_names(rows: list[list[str]], patterns: list[str], index: int, data: str) -> int:
    """Of this heading and those right above it, the one that tells the most columns apart."""
    best, width = index, max(len(data), len(rows[index]))
    for above in range(index - 1, max(index - HEADER_ROWS, -1), -1):
        if not _is_wordy(patterns[above]) or len(rows[above]) > width:
            break
        named = [{text for text in rows[each] if not cells.is_unit(text) or text == "pH"} for each in (above, best)]
        fuller = not rows[best][0] and len(set(rows[above]) - {""}) > len(set(rows[best]) - {""})
        if len(named[0]) > len(named[1]) and (fuller or _are_units(rows[best], data)) and len(rows[above]) >= len(data):
            best = above
    return best


def _joined(rows: list[list[str]], patterns: list[str], index: int, data: str) -> tuple[list[str], int, int]:
    """The names with their groups and units, and the first row of the header and the first after it."""
    names, top, body, units = rows[index], index, index + 1, list[str]()
    while body < min(len(rows), index + HEADER_ROWS) and not _is_data(patterns[body], data):
        if value_columns(patterns[body]):  # such as `min, 260, 280` under `Time, Absorbance, Absorbance`
            if units or data[:1] == WORD or not (rows[body][0] and cells.is_unit(rows[body][0])):
                break
            units = rows[body]
        elif not units and _are_units(rows[body], data):
            units = rows[body]
        elif _is_wordy(patterns[body]) and (_repeats(names) or not (units or rows[body][0])):
            names = [f"{name} {more}".strip() for name, more in zip_longest(_spread(names), rows[body], fillvalue="")]
        elif not (units and _is_wordy(patterns[body]) and len(rows[body]) == len(names)):
            break
        body += 1
    while top > max(index - 2, 0) and not value_columns(patterns[top - 1]):
        groups = rows[top - 1]
        indented = not groups[0] and _is_wordy(patterns[top - 1])
        if not (indented or (_repeats(names) and _is_wordy(patterns[top - 1]))) or len(groups) > len(names):
            break
        groups = _spread(groups + [""] * (len(names) - len(groups))) if _repeats(names) else groups
        names, top = [f"{group} {name}".strip() for group, name in zip_longest(groups, names, fillvalue="")], top - 1
    kinds = data.ljust(len(units))
    units = [unit if kind != _MOMENT or ":" in unit else "" for kind, unit in zip(kinds, units, strict=False)]
    return [_with_unit(name, unit) for name, unit in zip_longest(names, units[: len(names)], fillvalue="")], top, body


def _repeats(names: list[str]) -> bool:
    """Whether they alone do not tell the columns apart. The first, which is often the time, may be unnamed."""
    return len(set(names)) < len(names) or "" in names[1:]


def _spread(names: list[str]) -> list[str]:
    """A merged cell is saved in its first column only."""
    return list(accumulate(names, lambda left, name: name or left, initial=""))[1:]


def _are_units(row: list[str], data: str) -> bool:
    """Whether they all are, or the row is as wide as the data and half of them are."""
    filled = [text for text in row if text]
    return _is_units(row) or (len(row) >= max(len(data), 3) and 2 * sum(map(cells.is_unit, filled)) >= len(filled))


def _kind(text: str) -> str:
    if cells.is_missing(text):
        return _BLANK
    if cells.quantity(text, "."):
        return _NUMBER
    return _MOMENT if cells.is_date_or_time(text) else WORD


def _expected(rows: list[list[str]], expect: Collection[str]) -> int | None:
    """The first of the rows that hold the most expected names."""
    wanted = set(map(cells.fold, expect))
    if not wanted:
        return None
    hits = [len(wanted & cells.names_in(row)) for row in rows]
    return hits.index(max(hits)) if any(hits) else None


def _data_pattern(patterns: list[str]) -> str:
    """The pattern that accounts for the most values. Later rows count for more, as header blocks hold values too."""
    weights: Counter[str] = Counter()
    for place, pattern in enumerate(patterns, 1):
        weights[pattern] += place * len(value_columns(pattern))
    return max(weights, key=weights.__getitem__) if weights.total() else ""


def value_columns(pattern: str) -> list[int]:
    return [column for column, kind in enumerate(pattern) if kind in (_NUMBER, _MOMENT)]


def _is_data(pattern: str, data: str) -> bool:
    """Whether the row's first cell under a column of values is such a value."""
    filled = [column for column in value_columns(data) if pattern[column : column + 1] not in ("", _BLANK)]
    return bool(filled) and pattern[filled[0]] == data[filled[0]]


def _is_heading(pattern: str, data: str) -> bool:
    """Whether the row has words over the values, and is more than a note in the first cell."""
    columns = value_columns(data)
    filled = [column for column in columns if pattern[column : column + 1] not in ("", _BLANK)]
    if not filled or pattern[filled[0]] != WORD:
        return False
    return filled[-1] == columns[-1] or 2 * len(filled) > len(columns) or len(filled) > 1


def _likeliest(rows: list[list[str]], patterns: list[str], data: str) -> int | None:
    """The first heading over a run of data, or else the one over the most data; None if data comes first."""
    if not data:
        return max(range(len(rows)), key=lambda index: len(patterns[index].replace(_BLANK, "")))
    # "T-07, failed" is a row of data, since its first cell is spelt like those of the others.
    labels = {shape(row[0]) for row, pattern in zip(rows, patterns, strict=True) if pattern == data}
    under: Counter[int | None] = Counter()
    heading = None
    for index, (row, pattern) in enumerate(zip(rows, patterns, strict=True)):
        if _is_data(pattern, data):
            under[heading] += 1
            if under[heading] >= _RUN and data[0] != WORD:
                return heading
        elif _is_heading(pattern, data) and not (data[0] == WORD and shape(row[0]) in labels):
            if under[heading] >= _RUN and heading is not None:
                return heading
            # Right under a heading come its units; or a note or a spoilt row of data, which have fewer words.
            belongs = _is_units(row) or pattern.count(WORD) < patterns[index - 1].count(WORD)
            if not (heading == index - 1 and belongs and len(pattern) <= len(patterns[index - 1])):
                heading = index
    return max(reversed(under), key=lambda heading: (heading is not None, under[heading]))


def shape(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _is_units(row: list[str]) -> bool:
    return any(row) and all(cells.is_unit(text) for text in row if text != "-")


def _with_unit(name: str, unit: str) -> str:
    unit = unit.strip("()[]-")
    if cells.quantity(unit, "."):  # a wavelength, say
        return f"{name} {unit}"
    return f"{name} ({unit})" if unit and cells.name_and_unit(name)[1] != unit else name


def distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = " ".join(name.split()) or f"column {number}"
        name = name.removeprefix("#").strip() or name
        while name in found:
            name = f"{name} #{number}"
        found[name] = None
    return list(found)
