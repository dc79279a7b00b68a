"""A file of late results: a row for each sample, and a column for each value."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from labd.core.errors import InputError
from labd.core.question import Question
from labd.core.units import Quantity, unit
from labd.tables import Row, Table, read_results
from labd.tables.cells import fold, name_and_unit

MAX_BYTES = 2_000_000
MAX_ROWS = 20_000
SAMPLE_HEADINGS = ("sample", "sample id", "sample name", "trial", "id", "name", "vial")


class ResultFile:
    """`samples` has every question ever asked, by case-folded sample id. Rows of other samples are skipped."""

    def __init__(self, path: Path, samples: Mapping[str, Sequence[Question]]) -> None:
        self.path, self._samples = path, samples
        wanted = {name for asked in samples.values() for each in asked for name in each.wants}
        self._tables = read_results(path, {*SAMPLE_HEADINGS[:3], *wanted}, MAX_BYTES, MAX_ROWS)
        self.words = {fold(text) for table in self._tables for column in table.texts for text in column.tolist()}

    def rows(self) -> dict[str, list[Row]]:
        """The rows of each known sample, by its folded id."""
        found: dict[str, list[Row]] = {}
        for table in self._tables:
            column = self._sample_column(table)
            own = [(cell, row) for row in table if column and (cell := fold(row.text(column))) in self._samples]
            wanted = {name: None for cell, _ in own for each in self._samples[cell] for name in each.wants}
            if own and not table.find_each(wanted):
                raise InputError(
                    f"{self.path}:{table.header_line or 1}: no column is headed {' or '.join(wanted)};"
                    f" the headings are {', '.join(table.columns)[:200]}"
                )
            for cell, row in own:
                found.setdefault(cell, []).append(row)
        awaited = [each.subject for asked in self._samples.values() for each in asked if each.status == "open"]
        if awaited and not found:
            advice = f"add a column `sample` with ids such as {awaited[0]}"
            raise InputError(f"{self.path}: no row names a known sample; {advice}")
        return found

    def _sample_column(self, table: Table) -> str | None:
        """The column of sample ids, found by its heading or else by its cells (unless they are bare numbers)."""
        known = {column: set(map(fold, table.text(column).tolist())) & self._samples.keys() for column in table.columns}
        headed = (table.find(heading) for heading in SAMPLE_HEADINGS)
        others = (column for column, cells in known.items() if not all(map(str.isdigit, cells)))
        return next((column for column in (*headed, *others) if column and known[column]), None)

    def values(self, sample: str, rows: Sequence[Row], wants: Mapping[str, str]) -> dict[str, float]:
        """A sample's values for `wants` (name -> unit), in those units. An empty cell is left out, never read as 0.

        Rows that disagree may be peaks, injections or a correction, and the file does not say which.
        """
        found: dict[str, float] = {}
        for (name, wanted), row in product(wants.items(), rows):
            if column := row.table.find(name):
                number, written = row.quantity(column)
                if number is None:
                    continue
                value = self._convert(row, number, written or name_and_unit(column)[1], wanted)
                if found.setdefault(name, value) != value:
                    lines = ", ".join(str(each.line) for each in rows[:10])
                    raise row.error(f"several rows for {sample} give another {name} (lines {lines}); keep only one")
        return found

    def _convert(self, row: Row, number: float, written: str, wanted: str) -> float:
        """Convert to the wanted unit. If none is wanted, as for a peak's area, any unit but % is ignored."""
        if not written or (not wanted and written != "%"):
            return number
        try:
            return Quantity(number, unit(written)).to(wanted)
        except InputError as error:
            raise row.error(str(error)) from None
