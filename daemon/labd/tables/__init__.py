"""The one reader of tabular files as people save them: delimited text or an Excel workbook.

`source` turns a file into rows of text, `header` finds where the table starts, and `cells` reads numbers.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InputError
from labd.tables import cells
from labd.tables.cells import Texts
from labd.tables.header import find_header
from labd.tables.source import SAMPLE_ROWS, RawRow, open_rows

__all__ = ["Row", "Table", "read_results", "read_table"]

# Rows pass through Python lists this many at a time, and are then packed into arrays.
_BATCH = 4096


@dataclass(frozen=True)
class Table:
    """The rows under a header. Empty rows are left out. Iterate for rows, or take a whole column at once."""

    path: Path
    columns: list[str]  # distinct; "column 3" where the file gives no name
    header_line: int | None
    lines: NDArray[np.int32]  # each row's line number in the file, from 1
    texts: list[Texts]  # one array a column, stripped of spaces
    split: NDArray[np.bool_]  # rows with digits beyond the last column, as an unquoted decimal comma leaves them
    decimal: str | None  # "." or ","; None if the file does not show which
    above: int  # rows of titles and header blocks

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator["Row"]:
        return (Row(self, index) for index in range(len(self)))

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its case and spacing, and with or without the unit in its heading."""
        if name in self.columns:
            return name
        for heading in (lambda column: column, lambda column: cells.name_and_unit(column)[0]):
            found = [column for column in self.columns if cells.fold(heading(column)) == cells.fold(name)]
            if len(found) == 1:
                return found[0]
        return None

    def find_each(self, names: Collection[str]) -> dict[str, str]:
        """The column of each name that has one. Several columns for one name are an error."""
        headings = [cells.fold(cells.name_and_unit(column.partition(" #")[0])[0]) for column in self.columns]
        if twice := [name for name in names if headings.count(cells.fold(name)) > 1]:
            raise InputError(f"{self.path}:{self.header_line or 1}: several columns are headed {twice[0]}; keep one")
        return {name: column for name in names if (column := self.find(name))}

    def text(self, column: str) -> Texts:
        return self.texts[self.columns.index(column)]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The whole column, with NaN for a cell that holds no number."""
        try:
            return cells.numbers(self.text(column), self.decimal)
        except cells.Ambiguous as error:
            row = int(np.argmax(self.text(column) == error.text))
            raise self.error(row, f"{error}, or give --decimal comma or --decimal point") from None

    def error(self, index: int, message: str) -> InputError:
        """An error that names the file and the line of this row."""
        return InputError(f"{self.path}:{self.lines[index]}: {message}")


@dataclass(frozen=True)
class Row:
    table: Table
    index: int

    @property
    def line(self) -> int:
        return int(self.table.lines[self.index])

    def text(self, column: str) -> str:
        return str(self.table.text(column)[self.index])

    def error(self, message: str) -> InputError:
        return self.table.error(self.index, message)

    def quantity(self, column: str) -> tuple[float | None, str]:
        """The cell's number, and the unit that is written after it in the cell, if any."""
        text = self.text(column)
        if self.table.split[self.index]:
            raise self.error(cells.SPLIT_ADVICE)
        if cells.is_missing(text):
            return None, ""
        try:
            found = cells.quantity(text, self.table.decimal)
        except cells.Ambiguous as error:
            raise self.error(str(error)) from None
        if found is None:
            raise self.error(f"{text[:40]!r} under {column!r} is not a number")
        return found


def read_table(
    path: str | Path, *, decimal: str | None = None, sheet: str | None = None, expect: Collection[str] = ()
) -> Table:
    """Read a file. `decimal` and `sheet` settle ambiguities; a row with a name in `expect` is the header."""
    path = Path(path)
    with open_rows(path, decimal, sheet, expect) as (rows, delimiter):
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            raise InputError(f"{path}: the file is empty")
        header = find_header(sample, expect)
        lines, texts, split = _pack(chain(sample[header.body :], rows), len(header.names))
    decimal = decimal or cells.decimal_mark(texts, delimiter)
    return Table(path, header.names, header.line, lines, texts, split, decimal, header.above)


def read_results(path: Path, names: Collection[str], max_bytes: int, max_rows: int) -> Table:
    """A table with a row for each sample or trial, under a header with some of these names."""
    advice = "keep only the results in it, and no traces"
    with suppress(OSError):  # `read_table` says why a file cannot be read
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: is larger than {max_bytes / 1e6:g} MB; {advice}")
    if len(table := read_table(path, expect=names)) > max_rows:
        raise InputError(f"{path}: has more than {max_rows} rows; {advice}")
    return table


def _pack(rows: Iterator[RawRow], width: int) -> tuple[NDArray[np.int32], list[Texts], NDArray[np.bool_]]:
    """Turn rows into columns: line numbers, cells, and which rows spill digits past the last column."""
    lines = [np.empty(0, np.int32)]
    spills = [np.empty(0, np.bool_)]
    columns = [[cells.as_texts([])] for _ in range(width + 1)]
    while batch := list(islice(rows, _BATCH)):
        numbers, fields = zip(*batch, strict=True)
        lines.append(np.array(numbers, np.int32))
        found = chain(zip_longest(*fields, fillvalue=""), [("",) * len(batch)] * width)
        for column, texts in zip(columns, found, strict=False):
            column.append(np.strings.strip(cells.as_texts(texts)))
        spills.append(np.strings.isdigit(np.strings.rstrip(columns[-1].pop(), "% ")))
    return np.concatenate(lines), [np.concatenate(columns.pop(0)) for _ in range(width)], np.concatenate(spills)
