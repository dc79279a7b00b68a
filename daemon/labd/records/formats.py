"""Writes tables as CSV and as Parquet, row by row, so that memory does not grow with their length."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import to_json

from labd.records.tables import Kind, Table
from labd.store.readings import Point, Series
from labd.store.rows import Run

ROW_GROUP = 50_000
# Also matches after a semicolon or tab: a spreadsheet that expects those starts a cell there, despite our quotes.
_FORMULA = re.compile(r"^(?=[\t\r\n]|\s+[=+\-@])|(?<![^;\t\r\n])(?=\"?[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def iso(utc: float) -> str:
    minute, ms = divmod(round(utc * 1000), 60_000)
    return f"{_minute(minute)}:{ms / 1000:06.3f}Z"


@lru_cache(maxsize=1)
def _minute(number: int) -> str:
    """Cached, because formatting a date is slow and a week has millions of readings."""
    return f"{datetime.fromtimestamp(60 * number, UTC):%Y-%m-%dT%H:%M}"


@lru_cache(maxsize=256)
def _escape_formula(text: str) -> str:
    """Prevent CSV injection: put an apostrophe before whatever a spreadsheet would run as a formula."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)


def write_csv(table: Table, path: Path) -> int:
    """Returns the number of rows."""
    forms: dict[Kind, Callable[[Any], str]] = {
        "text": _escape_formula,
        "json": _escape_formula,
        "time": iso,
        "boolean": lambda value: "true" if value else "false",
    }
    changes = [(index, forms[column.kind]) for index, column in enumerate(table.columns) if column.kind in forms]
    count = 0
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_escape_formula(column.heading) for column in table.columns)
        if table.by_channel:
            return sum(_write_readings(file, *each) for each in table.by_channel())
        for row in table.rows():
            cells = list(row)
            for index, form in changes:
                if cells[index] is not None:
                    cells[index] = form(cells[index])
            writer.writerow(cells)
            count += 1
    return count


def _write_readings(file: TextIO, run: Run, series: Series, points: Iterator[Point]) -> int:
    """The same values as `write_csv` would write, several times faster: most cells of a channel are always the same."""

    def cells(*given: str) -> str:
        csv.writer(text := io.StringIO()).writerow(["", *map(_escape_formula, given)])
        return text.getvalue()[1:]

    name, count, began_ms = cells(series.channel).removesuffix("\r\n"), 0, (run.started or 0) * 1000
    ending = lru_cache(maxsize=256)(lambda error: cells(series.unit, error, run.id, str(run.simulated).lower()))
    good, seconds = ending(""), _seconds()
    while some := list(islice(points, 500)):
        elapsed = _spelt([round(at - began_ms) / 1000 for at, _ in some])
        numbers = _spelt([None if type(value) is str else value for _, value in some])
        rows = [
            f"{_minute(at // 60_000)}{seconds[at % 60_000]},{since},{name},"
            f"{f',{ending(value)}' if type(value) is str else f'{number},{good}'}"
            for (at, value), since, number in zip(some, elapsed, numbers, strict=True)
        ]
        file.write("".join(rows))
        count += len(some)
    return count


def _spelt(numbers: list[float | None]) -> list[str]:
    """Each with the fewest digits that give it back exactly, as `repr` does much more slowly."""
    return to_json(numbers, inf_nan_mode="constants").decode()[1:-1].split(",")


@cache
def _seconds() -> list[str]:
    """By the milliseconds within a minute."""
    return [f":{ms / 1000:06.3f}Z" for ms in range(60_000)]


def write_parquet(table: Table, path: Path) -> int:
    """Returns the number of rows. Parquet has typed columns, so text needs no guard against formulas."""
    import pyarrow
    import pyarrow.parquet

    types = {
        "number": pyarrow.float64(),
        "integer": pyarrow.int64(),
        "boolean": pyarrow.bool_(),
        "time": pyarrow.timestamp("ms", "UTC"),
    }
    schema = pyarrow.schema([(column.heading, types.get(column.kind, pyarrow.string())) for column in table.columns])
    rows, count = iter(table.rows()), 0
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, ROW_GROUP)):
            columns = [
                [None if at is None else round(at * 1000) for at in cells] if column.kind == "time" else cells
                for column, cells in zip(table.columns, zip(*group, strict=True), strict=True)
            ]
            writer.write_batch(pyarrow.record_batch(columns, schema))
            count += len(group)
    return count
