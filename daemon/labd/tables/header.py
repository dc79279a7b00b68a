"""Where a table starts: under titles, header blocks and a row of units, or on the first line with no header at all.

Each row is reduced to a pattern, one letter for each cell: number, date or time, word, or blank. The commonest pattern
is that of the data. The header is the row that has words where the data has values, just above several rows of data.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from labd.tables import cells
from labd.tables.source import RawRow

_NUMBER, _MOMENT, _WORD, _BLANK = "nmw_"
_RUN = 3  # consecutive rows of data, after which the table has surely begun
_UNIT = re.compile(
    r"|[(\[].*[)\]]|%.{0,3}|°.?|deg ?[CF]|[^\s/]{1,5}/[^\s/]{1,5}|[mµunkMh]?(s|g|[lL]|V|A|W|Pa|bar|m|Hz)"
    r"|sec|min|h|K|C|F|rpm|ppm|psi|NTU|m?AU|mM|pH|[hH]{2}:mm(:ss)?"
)


@dataclass(frozen=True)
class Header:
    names: list[str]
    line: int | None
    body: int  # index of the first row under the header
    above: int  # rows before the header


def find_header(sample: list[RawRow], expect: Collection[str]) -> Header:
    rows = [[text.strip() for text in fields] for _, fields in sample]
    patterns = ["".join(map(_kind, row)).rstrip(_BLANK) for row in rows]
    index = _expected(rows, expect)
    data = _data_pattern(patterns[0 if index is None else index + 1 :])
    if index is None:
        index = _likeliest(rows, patterns, data)
    if index is None:
        first = next(i for i, pattern in enumerate(patterns) if _is_data(pattern, data))
        width = max(len(pattern) for pattern in patterns[first:] if _is_data(pattern, data))
        return Header(_distinct([""] * width), None, first, first)
    names, body = rows[index], index + 1
    if body < len(rows) and _is_units(rows[body]):
        names = [_with_unit(name, unit) for name, unit in zip(names, rows[body] + [""] * len(names), strict=False)]
        body += 1
    while names and not names[-1]:
        names = names[:-1]
    # Columns of numbers beyond the header get a name too, unless they may be the halves of split decimals.
    under = next((row for row, pattern in zip(rows[body:], patterns[body:], strict=True) if pattern == data), [])
    if any(kind == _NUMBER and not text.isdigit() for kind, text in list(zip(data, under, strict=False))[len(names) :]):
        names = names + [""] * (len(data) - len(names)) if not under[-1].endswith("%") else names
    return Header(_distinct(names), sample[index][0], body, index)


def _kind(text: str) -> str:
    if cells.is_missing(text):
        return _BLANK
    if cells.quantity(text, "."):
        return _NUMBER
    return _MOMENT if cells.is_date_or_time(text) else _WORD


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
        weights[pattern] += place * len(_value_columns(pattern))
    return max(weights, key=weights.__getitem__) if weights.total() else ""


def _value_columns(pattern: str) -> list[int]:
    return [column for column, kind in enumerate(pattern) if kind in (_NUMBER, _MOMENT)]


def _is_data(pattern: str, data: str) -> bool:
    """Whether the row's first cell under a column of values is such a value."""
    filled = [column for column in _value_columns(data) if pattern[column : column + 1] not in ("", _BLANK)]
    return bool(filled) and pattern[filled[0]] == data[filled[0]]


def _is_heading(pattern: str, data: str) -> bool:
    """Whether the row has words over the values, and is more than a note in the first cell."""
    columns = _value_columns(data)
    filled = [column for column in columns if pattern[column : column + 1] not in ("", _BLANK)]
    if not filled or pattern[filled[0]] != _WORD:
        return False
    return filled[-1] == columns[-1] or 2 * len(filled) > len(columns) or len(filled) > 1


def _likeliest(rows: list[list[str]], patterns: list[str], data: str) -> int | None:
    """The first heading over a run of data, or else the one over the most data; None if data comes first."""
    if not data:
        return max(range(len(rows)), key=lambda index: len(patterns[index].replace(_BLANK, "")))
    # "T-07, failed" is a row of data, since its first cell is spelt like those of the others.
    labels = {_shape(row[0]) for row, pattern in zip(rows, patterns, strict=True) if pattern == data}
    under: Counter[int | None] = Counter()
    heading = None
    for index, (row, pattern) in enumerate(zip(rows, patterns, strict=True)):
        if _is_data(pattern, data):
            under[heading] += 1
            if under[heading] >= _RUN and data[0] != _WORD:
                return heading
        elif _is_heading(pattern, data) and not (data[0] == _WORD and _shape(row[0]) in labels):
            if under[heading] >= _RUN and heading is not None:
                return heading
            # Right under a heading come its units; or a note or a spoilt row of data, which have fewer words.
            belongs = _is_units(row) or pattern.count(_WORD) < patterns[index - 1].count(_WORD)
            if not (heading == index - 1 and belongs and len(pattern) <= len(patterns[index - 1])):
                heading = index
    return max(reversed(under), key=lambda heading: (heading is not None, under[heading]))


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _is_units(row: list[str]) -> bool:
    return any(row) and all(_UNIT.fullmatch(text) for text in row if text != "-")


def _with_unit(name: str, unit: str) -> str:
    unit = unit.strip("()[]-")
    return f"{name} ({unit})" if unit and cells.name_and_unit(name)[1] != unit else name


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = " ".join(name.split()) or f"column {number}"
        name = name.removeprefix("#").strip() or name
        while name in found:
            name = f"{name} #{number}"
        found[name] = None
    return list(found)
