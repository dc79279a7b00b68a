"""The one reader of tabular files as people save them: delimited text or an Excel workbook.

`source` turns a file into rows of text, and `grid` packs them. `boundaries` finds a sheet's tables, `header` the names
of each one's columns, and `cells` reads numbers.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from labd.core.errors import InputError
from labd.tables import cells
from labd.tables.boundaries import table_starts
from labd.tables.cells import Texts
from labd.tables.grid import Grid
from labd.tables.header import Header, distinct, find_header
from labd.tables.labelled import as_columns, is_labelled
from labd.tables.source import SAMPLE_ROWS, Book, open_book
from labd.tables.table import Row, Table

__all__ = ["Book", "Row", "Table", "open_book", "read_results", "read_sheet"]

# What follows the time may instead be its zone (-0500) or, after a weekday and a month, its year.
_TIME_THEN_VALUE = re.compile(
    r"(?![a-z].* \d{4}$).{0,30}\d:\d\d[\d:.,]*(?: ?[AP]M)?Z?\]? +(?![-+][01]\d:?[03]0$)(?=[-+]?\d+(?![\d:]))",
    re.IGNORECASE,
)


def read_sheet(path: Path, book: Book, sheet: str, decimal: str | None, expect: Collection[str] = ()) -> list[Table]:
    """Its tables. `decimal` settles an ambiguity, and a row with a name in `expect` is a header."""
    batches = book.sheets[sheet]()
    head, labels = list(islice(batches, 1)), list[str]()
    labelled = bool(head) and is_labelled(head[0][1][:SAMPLE_ROWS], book.delimiter)
    grid = Grid(as_columns(chain(head, batches), book.delimiter, labels) if labelled else chain(head, batches))
    if not len(grid):
        return []
    parts = []
    for start, stop in pairwise([*([0] if labelled else table_starts(grid, expect)), len(grid)]):
        rows = [grid.row(index) for index in range(start, min(stop, start + SAMPLE_ROWS))]
        header = Header(distinct(["time", *labels]), 0, None, 0) if labelled else find_header(rows, expect)
        titles = (filled[0] for row in rows[: header.top][::-1][:10] if len(filled := [*filter(None, row)]) == 1)
        parts.append((start, stop, header, next(titles, "").strip("[]#*=-: ")[:60]))
    found = []
    taken = grid.take([(start + header.body, stop, len(header.names) + 1) for start, stop, header, _ in parts])
    for (start, stop, header, title), texts in zip(parts, taken, strict=True):
        split = texts[-1].astype(bool)
        split[split] = np.strings.isdigit(np.strings.rstrip(texts.pop()[split], "% "))
        names, texts = _time_apart(header.names, texts)
        if labelled and not any(map(cells.is_value, texts[0][:SAMPLE_ROWS].tolist())):
            names, texts = labels, texts[1:]
        line = None if header.row is None else int(grid.lines[start + header.row])
        mark, lines = decimal or cells.decimal_mark(texts, book.delimiter), grid.lines[start + header.body : stop]
        found.append(Table(path, names, line, lines, texts, split, mark, start + header.top, title, sheet))
    return found


def _time_apart(names: list[str], texts: list[Texts]) -> tuple[list[str], list[Texts]]:
    """Some loggers put only a space between the time and the first value."""
    sample = texts[0][:200].tolist()
    if 2 * sum(cells.is_date_or_time(each) and bool(_TIME_THEN_VALUE.match(each)) for each in sample) <= len(sample):
        return names, texts
    cut = [(each, found.end() if (found := _TIME_THEN_VALUE.match(each)) else len(each)) for each in texts[0].tolist()]
    both = [cells.as_texts([each[:at].strip() for each, at in cut]), cells.as_texts([each[at:] for each, at in cut])]
    if len(texts) > 1 and not texts[-1].astype(bool).any():  # the header does have a cell for each
        return names, [*both, *texts[1:-1]]
    given = ["" if re.fullmatch(r"column \d+", name) else name for name in names]
    time, name = re.match(r"(?i)((?:date\W*)?\S*(?: [(\[].*?[)\]])?) ?(.*)", given[0]).groups()  # type: ignore[union-attr]
    return distinct([time, name, *given[1:]]), [*both, *texts[1:]]


def read_results(path: Path, names: Collection[str], max_bytes: int, max_rows: int) -> list[Table]:
    """The tables that have the most of these names as headings, with a row for each sample or trial."""
    advice = "keep only the results in it, and no traces"
    with suppress(OSError):  # `open_book` says why a file cannot be read
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: is larger than {max_bytes / 1e6:g} MB; {advice}")
    with open_book(path, None) as book:
        found = list(_ranked(path, book, names))
    if not found:
        raise InputError(f"{path}: the file is empty")
    most = max(hits for hits, _ in found)
    tables = [table for hits, table in found if hits == most][: None if most[0] else 1]
    if sum(map(len, tables)) > max_rows:
        raise InputError(f"{path}: has more than {max_rows} rows; {advice}")
    return tables


def _ranked(path: Path, book: Book, names: Collection[str]) -> Iterator[tuple[tuple[int, bool], Table]]:
    wanted = set(map(cells.fold, names))
    for sheet in book.sheets:
        for table in read_sheet(path, book, sheet, None, names):
            yield (len(wanted & cells.names_in(table.columns)), bool(len(table))), table
