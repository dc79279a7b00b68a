"""One sheet's cells, packed into arrays, before anything is known of its tables."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress, zip_longest
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from labd.tables import cells
from labd.tables.cells import Texts
from labd.tables.source import Batch

NO_VALUE, _EMPTY = -1, -2
_JOINED = 3600  # batches in a block of over 32 MB, whose memory goes back to the system when it is freed
_STARTS_A_VALUE = re.compile(r"\s*([-+−\[]?[.,]?\d|[a-z]{3,9}[.,]? .*\d:\d\d)", re.IGNORECASE)


class Grid:
    """The rows that are not empty. `first` has each one's first column that looks like a number or a time."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._blocks: list[list[Texts]] = []
        self._beyond: dict[int, list[str]] = {}  # the ends of the few rows that are far longer than their neighbours
        starts, lines, firsts = [0], [np.empty(0, np.int32)], [np.empty(0, np.int16)]
        for numbers, rows in batches:
            first = _first_values(rows)
            if not (kept := first != _EMPTY).any():
                continue
            rows = rows if kept.all() else list(compress(rows, kept))
            if len(set(map(len, rows))) > 1:
                width = sorted(map(len, rows))[len(rows) * 9 // 10]
                for index in [index for index, row in enumerate(rows) if len(row) > width]:
                    rows[index], self._beyond[starts[-1] + index] = rows[index][:width], rows[index][width:]
            self._blocks.append([_stripped(each) for each in zip_longest(*rows, fillvalue="")])
            starts.append(starts[-1] + len(rows))
            lines.append(np.asarray(numbers, np.int32)[kept])
            firsts.append(first[kept])
            if len(lines) % _JOINED == 1 and len(set(map(len, latest := self._blocks[-_JOINED:]))) == 1:
                self._blocks[-_JOINED:] = [[np.concatenate(each) for each in zip(*latest, strict=True)]]
                del starts[-_JOINED:-1]
        self._starts = np.array(starts)
        self.lines: NDArray[np.int32] = np.concatenate(lines)
        self.first: NDArray[np.int16] = np.concatenate(firsts)

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str]:
        """Without the empty cells at its end."""
        block = int(self._starts.searchsorted(index, "right")) - 1
        found = [column[index - self._starts[block]] for column in self._blocks[block]]
        found += map(str.strip, self._beyond.get(index, ()))
        while found and not found[-1]:
            found.pop()
        return found

    def take(self, parts: Sequence[tuple[int, int, int]]) -> list[list[Texts]]:
        """The columns of each (start, stop, width). It empties the grid as it goes, so that nothing is held twice."""
        found: list[list[Texts]] = [[] for _ in parts]
        long = np.array(list(self._beyond), np.intp)
        whole = {index: self.row(index) for index in self._beyond}
        for column in range(max(width for _, _, width in parts)):
            for columns, (start, stop, width) in zip(found, parts, strict=True):
                if column < width:
                    columns.append(self._column(column, start, stop))
                    for index in long[long.searchsorted(start) : long.searchsorted(stop)].tolist():
                        columns[-1][index - start] = "".join(whole[index][column : column + 1])
            for block in self._blocks:
                block[column : column + 1] = [cells.as_texts([])] * (column < len(block))
        return found

    def _column(self, column: int, start: int, stop: int) -> Texts:
        pieces = [cells.as_texts([])]
        for block in range(int(self._starts.searchsorted(start, "right")) - 1, int(self._starts.searchsorted(stop))):
            begin, end = self._starts[block : block + 2].tolist()
            low, high, texts = max(start - begin, 0), min(stop, end) - begin, self._blocks[block]
            pieces.append(texts[column][low:high] if column < len(texts) else np.zeros(high - low, pieces[0].dtype))
        return np.concatenate(pieces)


def _stripped(texts: Sequence[str]) -> Texts:
    joined, packed = "".join(texts), cells.as_texts(texts)
    return packed if joined.split(None, 1) == [joined] else np.strings.strip(packed)


def _first_values(rows: list[list[str]]) -> NDArray[np.int16]:
    if all(rows) and min(heads := list(map(itemgetter(0), rows))) >= "0" and max(heads) < ":":  # all begin with a digit
        return np.zeros(len(rows), np.int16)
    return np.array(list(map(_first_value, rows)), np.int16)


def _first_value(row: list[str]) -> int:
    for column, text in enumerate(row):
        if _STARTS_A_VALUE.match(text):
            return column
    return NO_VALUE if "".join(row).strip() else _EMPTY
