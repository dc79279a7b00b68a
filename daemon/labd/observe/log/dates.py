"""Dates and times of day, as seconds. Only differences matter, so a time without a zone needs none."""

import math
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from labd.observe.robust import Floats
from labd.tables import Table, cells

DAY = 86400.0

_MOMENT = re.compile(
    r"\[?(?P<date>.*?)[ T_,]*"
    r"(?:(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d))?(?:[.,:](?P<fraction>\d+))?"
    r"|(?<=\d[T_ ])(?P<packed>\d{6})|(?<= )(?P<dotted>\d\d?\.\d\d\.\d\d)(?![\d.]))?"
    r" ?(?:(?P<half>[AP])\.? ?M\.?)?"
    r"(?(h) ?(?:Z|[A-Z]{2}[CST]T?)?(?:(?P<sign>[-+])(?P<zone_h>\d\d?):?(?P<zone_m>\d\d)?)?(?: (?P<year>\d{4}))?|Z?)\]?",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b", re.IGNORECASE)
_FORMATS = {
    "ymd": ["%Y %m %d", "%Y%m%d", "%Y %b %d", "%y %m %d"],
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
}
_NAMED = [f"{start} {year}" for start in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")]


def read_moments(table: Table, columns: list[str], order: str | None, unit: str | None) -> Floats:
    """The timestamps that these columns make up together, in seconds; NaN for a row without one."""
    texts = table.text(columns[0])
    for column in columns[1:]:
        texts = np.strings.add(np.strings.add(texts, " "), table.text(column))
    with suppress(ValueError, Warning), warnings.catch_warnings(action="error"):
        if np.strings.startswith(texts, "-", 4).all():  # plain ISO 8601, which numpy reads far faster
            moments = texts.astype("datetime64[us]")
            return np.asarray((moments - moments[0]) / np.timedelta64(1, "s"))
    minutes = unit == "s" or bool(re.search(r"(?<![h:])\b(mm?|min):s", columns[0], re.IGNORECASE))
    dates: dict[str, int] = {}
    day, clock = np.empty(len(texts), np.intp), np.empty(len(texts))
    for index, text in enumerate(texts):
        date, clock[index] = _split(text, minutes)
        day[index] = dates.setdefault(date, len(dates))
    timed = ~np.isnan(clock)
    if "" in dates and 2 * np.count_nonzero(timed & (day == dates[""])) > np.count_nonzero(timed):
        seconds = past_midnight(np.where(day == dates[""], clock, np.nan))
    else:
        seconds = _midnights(table, list(dates), day, order) + clock
    if 2 * np.count_nonzero(np.isnan(seconds)) > len(seconds):
        index = int(np.isnan(seconds).argmax())
        raise table.error(index, f"cannot read {texts[index][:40]!r} as a time; {_advice(order)}")
    return seconds


def past_midnight(seconds: Floats) -> Floats:
    """Times of day, with a day added whenever they start again."""
    known = ~np.isnan(seconds)
    steps = np.diff(seconds[known], prepend=seconds[known][:1])
    if np.nanmax(seconds) <= DAY:
        newest_first = np.count_nonzero(steps < 0) > 2 * np.count_nonzero(steps > 0)
        seconds[known] += DAY * (-1 * np.cumsum(steps > DAY / 2) if newest_first else np.cumsum(steps < -DAY / 2))
    return seconds


def _split(text: str, minutes: bool) -> tuple[str, float]:
    """A timestamp's date as written, and its seconds since midnight. With `minutes`, 12:30 is minutes and seconds."""
    match = _MOMENT.fullmatch(" ".join(text.split())) if len(text) < 60 and cells.is_date_or_time(text) else None
    if match is None:
        return "", math.nan
    fields = [match["h"] or "0", match["m"] or "0", match["s"] or "0"]
    if match["packed"] or match["dotted"]:
        fields = match["dotted"].split(".") if match["dotted"] else re.findall("..", match["packed"])
    elif not match["s"] and not match["date"] and (minutes or match["fraction"]):
        fields = ["0", *fields[:2]]
    hour, minute, second = map(int, fields)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
    zone = int(match["zone_h"] or 0) * 3600 + int(match["zone_m"] or 0) * 60
    seconds = hour * 3600 + minute * 60 + second + float(f"0.{match['fraction'] or 0}")
    return f"{match['date']} {match['year'] or ''}".strip(), seconds + (zone if match["sign"] == "-" else -zone)


def _midnights(table: Table, dates: list[str], day: np.ndarray, order: str | None) -> Floats:
    """The midnight of each row, whose date is `dates[day]`, in the order of day and month that fits the whole file."""
    orders = [order] if order else list(_FORMATS)
    if not order and any(re.fullmatch(r"\d+\. ?\d+\. ?\d{4}", date) for date in dates):
        orders = ["dmy"]  # nobody who writes dots puts the month first
    readings = {name: np.array([_midnight(date, name) for date in dates]) for name in orders}
    most = max(np.count_nonzero(~np.isnan(days)) for days in readings.values())
    readings = {name: days for name, days in readings.items() if np.count_nonzero(~np.isnan(days)) == most}
    spans = {name: np.nanmax(days) - np.nanmin(days) if most else 0 for name, days in readings.items()}
    if len(readings) > 1 and spans.get("ymd", 0) > min(spans.values()):
        del readings["ymd"]  # a leading two-digit year is rare, so accept it only if it gives the shortest span
    first, *others = readings.values()
    for other in others if most else []:
        shift = first - other
        differs = np.abs(shift - shift[~np.isnan(shift)][:1].sum()) > 0
        if differs.any():
            date = int(differs.argmax())
            raise table.error(
                int((day == date).argmax()),
                f"the date {dates[date]!r} is ambiguous, as nothing in the file shows whether the day or the month"
                f" comes first; give {' or '.join(f'--dates {name}' for name in readings)}",
            )
    _check_all_read(table, dates, day, first, order)
    return np.asarray(first[day])


def _check_all_read(table: Table, dates: list[str], day: np.ndarray, midnights: Floats, order: str | None) -> None:
    """Raise if a date on several rows is unreadable, as the order must be wrong. A garbled one only loses its row."""
    rows = np.bincount(day, minlength=len(dates))
    for number, date in enumerate(dates):
        if date and np.isnan(midnights[number]) and rows[number] > 2:
            index = int((day == number).argmax())
            raise table.error(index, f"cannot read the date {date!r} like the others; {_advice(order)}")


def _advice(order: str | None) -> str:
    """Without --dates, every order has been tried."""
    return f"{'check --dates, or ' if order else ''}give the time between rows, as in --interval 1s"


def _midnight(date: str, order: str) -> float:
    words = " ".join(re.findall(r"[^\W_]+", _WEEKDAY.sub("", date)))
    for layout in _FORMATS[order] + _NAMED:
        with suppress(ValueError):
            return datetime.strptime(words, layout).replace(tzinfo=UTC).timestamp()
    return math.nan
