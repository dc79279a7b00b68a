"""Lines that name each of their values, as a microcontroller prints them: `08:00:02 temp: 25.1 C  pH=6.98`."""

import re
from collections.abc import Iterable, Iterator

from labd.tables import cells
from labd.tables.source import MAX_COLUMNS, Batch

_MAX_LINE = 4000
_STAMP = re.compile(
    r"\[?([^=]{0,30}?\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M\b)?(?:Z|[-+]\d\d:?\d\d)?)\]?", re.IGNORECASE
)
_NUMBER = re.compile(r"\[?(\d+(?:[.,]\d+)?)\]?(?=[\s,;|:-])")
_VALUE = re.compile(
    r"(?<=\S) ?[:=][\s;,|]*([-+]?\.?\d(?:[\d.,:/-]*\d)?(?:e[-+]?\d+)?|nan|ovf|inf|err\w*)", re.IGNORECASE
)
_APART = re.compile(r"\s{2,}|[\t,;|]")
_MARKS = " \t,;|>-{}\"'"


def is_labelled(rows: list[list[str]], delimiter: str | None) -> bool:
    """Whether most of these rows have nothing but such values, and their names recur."""
    filled = [row for row in rows if "".join(row).strip()]
    found = [_read(row, delimiter)[1] for row in filled[len(filled) // 2 :]]
    names = {name for values in found for name in values}
    return sum(map(bool, found)) > 0.6 * len(found) and 2 * len(names) <= sum(map(len, found))


def as_columns(batches: Iterable[Batch], delimiter: str | None, names: list[str]) -> Iterator[Batch]:
    """Each line as a row: its time, then a cell for each name. `names` grows as they are met."""
    columns: dict[str, int] = {}
    for lines, rows in batches:
        found = []
        for row in rows:
            stamp, values = _read(row, delimiter)
            for name in values:
                if cells.fold(name) not in columns and len(columns) < MAX_COLUMNS:
                    names.append(name)
                    columns[cells.fold(name)] = len(names)
            new = [stamp if values else " ".join(row)] + [""] * len(names)
            for name, value in values.items():
                new[columns.get(cells.fold(name), 0)] = value
            found.append(new)
        yield lines, found


def _read(row: list[str], delimiter: str | None) -> tuple[str, dict[str, str]]:
    """The time that the line begins with, and its values by name; none if it holds anything else."""
    line = (delimiter or "\t").join(row).strip()
    if len(line) > _MAX_LINE:
        return "", {}
    stamp = _STAMP.match(line) if cells.is_date_or_time(line) else _NUMBER.match(line)
    label, *rest = _VALUE.split(line[stamp.end() if stamp else 0 :])
    values = {}
    for index in range(0, len(rest), 2):
        unit, following = _unit_and_label(rest[index + 1], last=index + 2 == len(rest))
        label = label.strip(_MARKS)
        if not label[:1].isalpha() or _APART.search(label) or not cells.is_value(f"1 {unit}".strip()):
            return "", {}
        values[label], label = f"{rest[index]} {unit}".strip(), following
    return (re.sub(r"[\t;|]|,(?=\s*\d+:)", " ", stamp[1]) if stamp else ""), values


def _unit_and_label(text: str, *, last: bool) -> tuple[str, str]:
    """What stands between one value and the next."""
    if last:
        return text.strip(_MARKS), ""
    if len(parts := [each for each in _APART.split(text.strip(_MARKS)) if each.strip()]) > 1:
        return parts[0].strip(), "\t".join(parts[1:])
    word, _, rest = text.strip().partition(" ")
    glued = bool(text) and text[0] not in _MARKS
    return (word, rest) if rest and (glued or cells.is_unit(word)) else ("", text)
