"""A time that is spread over several columns: year, month, day, hour, minute and second, or some of them."""

import re
from itertools import pairwise

import numpy as np

from labd.observe.log.dates import DAY, past_midnight, read_moments
from labd.observe.robust import Floats
from labd.tables import Table, cells

_DAY_OF_YEAR = r"doy|day of year|julian day"
# From the largest: its headings, the most that it can be beside a larger piece, and its seconds.
_PIECES = {
    "year": (r"years?|yr|y|yy|yyyy|jahr", 9999, 0),
    "month": (r"months?|mon|mo|mm?|monat", 12, 0),
    "day": (rf"days?|dd?|tag|{_DAY_OF_YEAR}", 366, DAY),
    "hour": (r"hours?|hrs?|hh?|hhmm|stunden?", 2400, 3600),
    "minute": (r"minute[sn]?|mins?|mi|mn|mm?", 60, 60),
    "second": (r"seconds?|secs?|ss?|sekunden?", 60, 1),
    "millisecond": (r"milli(second)?s?|ms(ec)?", 999, 1e-3),
}
_ORDER = list(_PIECES)
_SAMPLE = 5000


def find_pieces(table: Table, moments: list[str]) -> dict[str, str]:
    """The column of each piece, and of any `date`, `clock` or `half` (AM or PM). Nothing unless they make a whole."""
    found: dict[str, str] = {}
    for column in (each for each in table.columns if each not in moments):
        fitting = [piece for piece, (names, _, _) in _PIECES.items() if re.fullmatch(names, cells.heading(column))]
        if fitting := [piece for piece in fitting[:: -1 if "hour" in found else 1] if piece not in found]:
            found[fitting[0]] = column
    if "day" in found and re.fullmatch(_DAY_OF_YEAR, cells.heading(found["day"])):
        found.pop("month", None)
    timed = [each for each in moments if ":" in "".join(table.text(each)[:20].tolist())]
    if timed:
        clock = all(re.match(r"\d+:", text) for text in table.text(timed[0])[:20].tolist() if text)
        days = {piece: column for piece, column in found.items() if piece in _ORDER[:3]}
        whole = clock and len(moments) == 1 and "day" in days and _whole(table, days, dated=False) == days
        return days | {"clock": timed[0]} if whole else {}
    dated = bool(moments) and "hour" in found and "day" not in found
    found = _whole(table, {piece: found[piece] for piece in _ORDER[3 * dated :] if piece in found}, dated=dated)
    halves = [each for each in table.columns if {*map(str.upper, table.text(each)[:20].tolist())} <= {"AM", "PM"}]
    if len(found) + dated < 2 or (moments and not dated):
        return {}
    return found | ({"date": moments[0]} if dated else {}) | ({"half": halves[0]} if halves and "hour" in found else {})


def _whole(table: Table, found: dict[str, str], *, dated: bool) -> dict[str, str]:
    """The largest piece and those that follow on: each in its range, and after a whole number."""
    kept: dict[str, Floats] = {}
    for before, piece in pairwise([None, *sorted(found, key=_ORDER.index)]):
        assert piece
        values = cells.numbers(table.text(found[piece])[:_SAMPLE], table.decimal or ".")
        known, most = values[np.isfinite(values)], _PIECES[piece][1] if before or dated else np.inf
        if not len(known) or known.min() < 0 or known.max() > most:
            break
        if before:
            follows = _ORDER.index(piece) - _ORDER.index(before) == 1 or (before, piece) == ("year", "day")
            # Under `Min`, an hourly log has its minimum.
            told = piece == "minute" and (np.diff(kept[before]) != 0).all() and np.ptp(known) > 0
            if not follows or told or (np.nan_to_num(kept[before]) % 1).any():
                break
        kept[piece] = values
    return {piece: found[piece] for piece in kept}


def read_pieces(table: Table, pieces: dict[str, str], order: str | None) -> Floats:
    """In seconds; NaN for a row that lacks one."""
    numbers = {piece: table.numbers(column, bare=True) for piece, column in pieces.items() if piece in _PIECES}
    if "half" in pieces:
        numbers["hour"] = numbers["hour"] % 12 + 12 * (np.strings.upper(table.text(pieces["half"])) == "PM")
    elif "hour" in numbers and pieces.keys() & {"day", "date"} and np.nanmax(numbers["hour"]) > 24:  # 1330 is 13:30
        numbers["hour"] = numbers["hour"] // 100 + numbers["hour"] % 100 / 60
    seconds = np.sum([_PIECES[piece][2] * values for piece, values in numbers.items()], axis=0)
    if "date" in pieces:
        return np.asarray(seconds + read_moments(table, [pieces["date"]], order, None))
    if "clock" in pieces:
        seconds += read_moments(table, [pieces["clock"]], order, None) % DAY
    if "year" not in pieces and "month" not in pieces:
        return np.asarray(past_midnight(seconds) if "hour" in pieces and "day" not in pieces else seconds)
    month = np.nan_to_num(numbers.get("month", np.ones(len(table))), nan=1)
    leap = bool(((month == 2) & (numbers.get("day", 0) == 29)).any())
    year = np.nan_to_num(numbers.get("year", (2000 if leap else 2001) + np.cumsum(np.diff(month, prepend=0) == -11)))
    months = np.clip((np.where(year < 100, year + 2000, year) - 1970) * 12 + month - 1, -1e5, 1e5)
    return np.asarray(seconds + months.astype(int).astype("datetime64[M]").astype("datetime64[s]").astype(float))
