"""A time that is spread over several columns of whole numbers: year, month, day, hour, minute and second."""

import re
from itertools import pairwise

import numpy as np

from labd.observe.log.dates import DAY, past_midnight, read_moments
from labd.observe.robust import Floats
from labd.tables import Table, cells

# From the largest: its headings, the most that it can be, and its seconds.
_PIECES = {
    "year": (r"years?|yr|y|yy|yyyy|jahr", 9999, 0),
    "month": (r"months?|mon|mo|mm?|monat", 12, 0),
    "day": (r"days?|dd?|tag|doy|day of year|julian day", 366, DAY),
    "hour": (r"hours?|hrs?|hh?|stunden?", 24, 3600),
    "minute": (r"minute[sn]?|mins?|mi|mn|mm?", 59, 60),
    "second": (r"seconds?|secs?|ss?|sekunden?", 60, 1),
    "millisecond": (r"milli(second)?s?|ms(ec)?", 999, 1e-3),
}


def find_pieces(table: Table, moments: list[str]) -> dict[str, str]:
    """The column of each piece, and of a `date` that goes with them; nothing unless they make a whole."""
    found: dict[str, str] = {}
    for column in table.columns:
        heading = cells.fold(cells.name_and_unit(column.partition(" #")[0])[0])
        fitting = [piece for piece, (names, _, _) in _PIECES.items() if re.fullmatch(names, heading)]
        fitting = [piece for piece in fitting[:: -1 if "hour" in found else 1] if piece not in found]
        if fitting and column not in moments and _can_be(table, column, fitting[0]):
            found[fitting[0]] = column
    ranks = [rank for rank, piece in enumerate(_PIECES) if piece in found]
    whole = all(later - earlier == 1 or (earlier, later) == (0, 2) for earlier, later in pairwise(ranks))
    dates = [column for column in moments if ":" not in "".join(table.text(column)[:20].tolist())]
    if not whole or len(dates) < len(moments) or len(ranks) < 2:
        return {}
    if "hour" not in found and "month" not in found:  # such as minutes and seconds, each of which counts on its own
        return {}
    return found | ({"date": dates[0]} if dates and "day" not in found else {})


def _can_be(table: Table, column: str, piece: str) -> bool:
    values = cells.numbers(table.text(column)[:5000], table.decimal or ".")
    values = values[np.isfinite(values)]
    return bool(len(values) and 0 <= values.min() <= values.max() <= _PIECES[piece][1]) and (
        piece == "second" or not (values % 1).any()
    )


def read_pieces(table: Table, pieces: dict[str, str], order: str | None) -> Floats:
    """In seconds; NaN for a row that lacks one."""
    numbers = {piece: table.numbers(column, bare=True) for piece, column in pieces.items() if piece != "date"}
    seconds = np.sum([_PIECES[piece][2] * values for piece, values in numbers.items()], axis=0)
    if "date" in pieces:
        return np.asarray(seconds + read_moments(table, [pieces["date"]], order, None))
    if "year" not in pieces and "month" not in pieces:
        return np.asarray(seconds if "day" in pieces else past_midnight(seconds))
    month = np.nan_to_num(numbers.get("month", np.ones(len(table))), nan=1)
    leap = bool(((month == 2) & (numbers.get("day", 0) == 29)).any())
    year = np.nan_to_num(numbers.get("year", (2000 if leap else 2001) + np.cumsum(np.diff(month, prepend=0) == -11)))
    months = np.clip((np.where(year < 100, year + 2000, year) - 1970) * 12 + month - 1, -1e5, 1e5)
    return np.asarray(seconds + months.astype(int).astype("datetime64[M]").astype("datetime64[s]").astype(float))
