"""Lines that name each of their values, as a microcontroller prints them: `08:00:02 temp: 25.1 C  pH=6.98`."""

import re
from collections.abc import Iterable, Iterator

from labd.tables import cells
from labd.tables.header import distinct
from labd.tables.source import MAX_COLUMNS, Batch

_MAX_LINE = 4000
_STAMP = re.compile(
    r"\[?([^=]{0,30}?\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M\b)?(?:Z|[-+]\d\d:?\d\d)?)\]?", re.IGNORECASE
)
_NUMBER = re.compile(r"\[?(\d+(?:[.,]\d+)?)\]?(?=[\s,;|:-])")
_VALUE = re.compile(
    r"(?<=\S) ?[:=][\s;,|]*([-+]?\.?\d(?:[\d.,:/-]*\d)?(?:e[-+]?\d+)?|--+|[a-z]+\b(?! ?[:=]))", re.IGNORECASE
)
_APART = re.compile(r"\s{2,}|[\t,;|]")
_MARKS = " \t,;|>-{}\"'"


def is_labelled(rows: list[list[str]], delimiter: str | None) -> bool:
    """Whether most of these rows have nothing but such values, and their names recur."""
    found = [_read(row, delimiter)[1] for row in rows if "".join(row).strip()]
    later = found[len(found) // 2 :]
    names = {name for values in later for name in values}
    mostly = 2 * sum(map(bool, found)) > len(found) or sum(map(bool, later)) > 0.6 * len(later)
    return mostly and 0 < 2 * len(names) <= sum(map(len, later))


def as_columns(batches: Iterable[Batch], delimiter: str | None, names: list[str]) -> Iterator[Batch]:
    """Each line as a row: its time or else that of the line before, then a cell for each name. `names` grows."""
    columns: dict[str, int] = {}
    time = ""
    for lines, rows in batches:
        found = []
        for row in rows:
            stamp, values = _read(row, delimiter)
            for name in values:
                if name not in columns and len(columns) < MAX_COLUMNS:
                    names.append(name)
                    columns[name] = len(names)
            time = stamp or time
            new = [time if values else " ".join(row)] + [""] * len(names)
            for name, value in values.items():
                if name in columns:
                    new[columns[name]] = value
            found.append(new)
        yield lines, found


def _read(row: list[str], delimiter: str | None) -> tuple[str, dict[str, str]]:
    """The time that the line begins with, and its values by name; none if it is no such line."""
    line = (delimiter or "\t").join(row).strip()
    if len(line) > _MAX_LINE:
        return "", {}
    stamp = _STAMP.match(line) if cells.is_date_or_time(line) else _NUMBER.match(line)
    label, *rest = _VALUE.split(line[stamp.end() if stamp else 0 :])
    pairs = []
    for index in range(0, len(rest), 2):
        after, following = _unit_and_label(rest[index + 1], last=index + 2 == len(rest))
        label, words = label.strip(_MARKS), after.split()
        if not label[:1].isalpha() or _APART.search(label):
            return "", {}
        unit = words[0] if words and cells.is_value(f"1 {words[0]}") and not words[0][0].isdigit() else ""
        pairs.append((label, f"{rest[index]} {unit}".strip()))
        pairs += [(label, word) for word in words[bool(unit) :] if cells.quantity(word, ".")]  # as in 25°C 77°F
        label = following
    if not any(cells.quantity(value, ".") for _, value in pairs):
        return "", {}
    values = dict(zip(distinct([name for name, _ in pairs]), (value for _, value in pairs), strict=True))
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
