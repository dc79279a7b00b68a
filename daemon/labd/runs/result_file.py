"""A file of late results: a row for each sample, and a column for each value."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from labd.core.errors import InputError
from labd.core.question import Question
from labd.core.units import Quantity, unit
from labd.tables import Row, read_results
from labd.tables.cells import fold, name_and_unit

MAX_BYTES = 2_000_000
MAX_ROWS = 20_000
SAMPLE_HEADINGS = ("sample", "sample id", "sample name", "trial", "id", "name", "vial")


class ResultFile:
    """`samples` has every question ever asked, by case-folded sample id. Rows of other samples are skipped."""

    def __init__(self, path: Path, samples: Mapping[str, Sequence[Question]]) -> None:
        self.path, self._samples = path, samples
        wanted = {name for asked in samples.values() for each in asked for name in each.wants}
        self._table = table = read_results(path, {*SAMPLE_HEADINGS[:3], *wanted}, MAX_BYTES, MAX_ROWS)
        self._cells = {column: [fold(text) for text in table.text(column).tolist()] for column in table.columns}
        self.words = {word for cells in self._cells.values() for word in cells}

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each row of a known sample, with that sample's folded id."""
        table = self._table
        column = self._sample_column()
        if column is None:
            if awaited := [each.subject for asked in self._samples.values() for each in asked if each.status == "open"]:
                advice = f"add a column `sample` with ids such as {awaited[0]}"
                raise InputError(f"{self.path}: no row names a known sample; {advice}")
            return
        found = [(cell, row) for cell, row in zip(self._cells[column], table, strict=True) if cell in self._samples]
        wanted = {name: None for cell, _ in found for each in self._samples[cell] for name in each.wants}
        if not table.find_each(wanted):
            raise InputError(
                f"{self.path}:{table.header_line or 1}: no column is headed {' or '.join(wanted)};"
                f" the headings are {', '.join(table.columns)[:200]}"
            )
        yield from found

    def _sample_column(self) -> str | None:
        """The column of sample ids, found by its heading or else by its cells (unless they are bare numbers)."""
        known = {column: [cell for cell in cells if cell in self._samples] for column, cells in self._cells.items()}
        headed = (self._table.find(heading) for heading in SAMPLE_HEADINGS)
        others = (column for column, cells in known.items() if not all(map(str.isdigit, cells)))
        return next((column for column in (*headed, *others) if column and known[column]), None)

    def values(self, row: Row, wants: Mapping[str, str]) -> dict[str, float]:
        """The row's values for `wants` (name -> unit), in those units. An empty cell is left out, never read as 0."""
        found = {}
        for name, wanted in wants.items():
            if column := self._table.find(name):
                number, written = row.quantity(column)
                if number is not None:
                    found[name] = self._convert(row, number, written or name_and_unit(column)[1], wanted)
        return found

    def _convert(self, row: Row, number: float, written: str, wanted: str) -> float:
        """Convert to the wanted unit. If none is wanted, as for a peak's area, any unit but % is ignored."""
        if not written or (not wanted and written != "%"):
            return number
        try:
            return Quantity(number, unit(written)).to(wanted)
        except InputError as error:
            raise row.error(str(error)) from None
