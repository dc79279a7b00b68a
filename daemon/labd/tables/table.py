"""A table's cells under their headings."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InputError
from labd.tables import cells
from labd.tables.cells import Texts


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
    above: int  # rows of the sheet before its header
    title: str  # the nearest such row that has one cell
    sheet: str

    @property
    def name(self) -> str:
        return repr(self.title or self.sheet or ", ".join(self.columns)[:40])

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
        headings = [cells.heading(column) for column in self.columns]
        if twice := [name for name in names if headings.count(cells.fold(name)) > 1]:
            raise InputError(f"{self.path}:{self.header_line or 1}: several columns are headed {twice[0]}; keep one")
        return {name: column for name in names if (column := self.find(name))}

    def text(self, column: str) -> Texts:
        return self.texts[self.columns.index(column)]

    def numbers(self, column: str, *, bare: bool = False) -> NDArray[np.float64]:
        """The whole column, with NaN for a cell that holds no number or, with `bare`, a unit too."""
        try:
            return cells.numbers(self.text(column), self.decimal, bare=bare)
        except cells.Ambiguous as error:
            row = int(np.argmax(self.text(column) == error.text))
            raise self.error(row, f"{error}, or give --decimal comma or --decimal point") from None

    def error(self, index: int, message: str) -> InputError:
        """An error that names the file and the line of this row."""
        return InputError(
            f"{self.path}:{self.lines[index]}: {message}" + (f" (sheet {self.sheet!r})" if self.sheet else "")
        )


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
