"""A file's rows as lists of text, with their line numbers: from delimited text, or from a workbook."""

import csv
import operator
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from labd.core.errors import InputError
from labd.tables import cells

Batch = tuple[Sequence[int], list[list[str]]]  # rows, and the line on which each begins

SAMPLE_ROWS = 500  # the layout is worked out from this many rows, so a header must lie among them
MAX_BYTES = 500_000_000  # of text, or of a workbook once unpacked
MAX_COLUMNS = 1000
EXCEL_ROWS = 2**20
MAX_PADDING = 5_000_000  # cells past MAX_COLUMNS, in one sheet
MAX_PACKING, SMALL = 50, 1_000_000  # a workbook is packed to a tenth or so; below these bytes, to any degree

# In order of preference. charset-normalizer ranks by language, of which a table has too little. Choosing among all code
# pages, it misread 17 of 38 Windows-1252 tables; choosing among these, 12 of 396 UTF-8 tables; in this order, none.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1", "utf_16_le"]
_HEAD = 4_000_000  # bytes from which the encoding is judged
_BATCH = 600  # rows pass through Python lists this many at a time; more would keep the garbage collector busy
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+")


class Book(NamedTuple):
    """A text file has one sheet, with no name."""

    sheets: dict[str, Callable[[], Iterator[Batch]]]
    delimiter: str | None


@contextmanager
def open_book(path: Path, decimal: str | None) -> Iterator[Book]:
    """Content decides the format, not the name."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a file")
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            magic = file.read(4)
            if magic == _OLD_EXCEL:
                raise InputError(
                    f"{path}: this is an Excel 97 or a password-protected workbook; save it as .xlsx or CSV"
                )
            if magic == _ZIP:
                yield Book({page.title: partial(_sheet_batches, path, page) for page in _pages(path, file)}, None)
                return
        # Only "\n" ends a line where there is one, so that the CR CR LF of some loggers counts once.
        encoding, newline = _text_format(path)
        with path.open(encoding=encoding, errors="replace", newline=newline) as text:
            head = list(islice(text, SAMPLE_ROWS))
            head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
            delimiter = _delimiter(path, head, decimal)
            yield Book({"": partial(_text_batches, path, chain(head, text), delimiter, newline)}, delimiter)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: {size / 1e6:.0f} MB is over the limit of {MAX_BYTES / 1e6:.0f} MB; split the file")


def _within_limits(path: Path, lines: Sequence[int], rows: list[list[str]]) -> Batch:
    for line, row in zip(lines, rows, strict=True) if max(map(len, rows)) > MAX_COLUMNS else ():
        if any(row[MAX_COLUMNS:]):
            raise InputError(f"{path}:{line}: more than {MAX_COLUMNS} columns; put one reading on each row")
        del row[MAX_COLUMNS:]
    return lines, rows


def _text_format(path: Path) -> tuple[str, str]:
    """The file's encoding and the character that ends its lines."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if len(head) == _HEAD and b"\0" not in head:
        head = head.rpartition(b"\n")[0] or head  # not in the middle of a character
    import charset_normalizer  # 2.5 MB, which a daemon that reads no such file can spare

    fitting = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0)
    texts = (match for match in fitting if str(match)[:1000].count("\0") <= 2)  # any bytes at all are valid Latin-1
    found = min(texts, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None:
        raise InputError(f"{path}: this is neither text nor an .xlsx workbook; export it as CSV")
    return found.encoding, "\n" if "\n" in str(found).rstrip() else "\r"


def _text_batches(path: Path, lines: Iterable[str], delimiter: str | None, newline: str) -> Iterator[Batch]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter or "\x1f", skipinitialspace=True)
    while True:
        rows, first, problem = list[list[str]](), reader.line_num + 1, None
        try:
            rows.extend(islice(reader, _BATCH))
        except csv.Error as error:
            problem = str(error)
        numbers: Any = np.arange(first, first + len(rows) + 1)
        if reader.line_num >= numbers[-1]:  # a quoted cell has several lines
            texts = ["".join(row).split(newline) for row in rows]
            numbers = list(accumulate(map(len, texts), initial=first))
            if long := [index for index, each in enumerate(texts) if sum(map(bool, map(str.strip, each))) > 20]:
                numbers, problem = numbers[: long[0] + 1], "a quotation mark is never closed"
        if problem:
            raise InputError(f"{path}:{numbers[-1]}: cannot be split into cells ({problem}); repair or remove the line")
        if not rows:
            return
        yield _within_limits(path, numbers[:-1], rows)


def _delimiter(path: Path, head: list[str], decimal: str | None) -> str | None:
    """What separates the cells, or None for a single column. Commas are tried last, as numbers have them too."""
    lines = [line.strip("\r\n ") for line in head if line.strip()]
    bare = [re.sub(r'"[^"]*"', "_", line) for line in lines]
    body = [line for line in bare if any(map(str.isdigit, line))] or bare
    body = body[len(body) // 2 :]  # the later half, clear of titles
    for delimiter in "\t;|":
        if 2 * sum(delimiter in line for line in body) >= max(len(body), 1):
            return delimiter
    if _mostly(map(_is_spaced, body)):
        return " "
    if 2 * sum("," in line for line in body) < max(len(body), 1):
        return None
    if _mostly(_COMMA_NUMBER.fullmatch(line) for line in body) and decimal != ".":
        return _one_column_or_two(path, head, bare, decimal)
    return ","


def _is_spaced(line: str) -> bool:
    """Whether the line is several values with only spaces between them."""
    words = line.split()
    if (
        len(words) < 2
        or cells.quantity(line, ".")
        or any("," in word and cells.is_date_or_time(word) for word in words)
    ):
        return False
    return all(cells.is_value(word) or cells.is_missing(word) for word in words) and ", " not in line


def _one_column_or_two(path: Path, head: list[str], lines: list[str], decimal: str | None) -> str | None:
    """Rows such as 21,5 are one number or two. The header tells, if there is one."""
    first = next(index for index, line in enumerate(lines) if _COMMA_NUMBER.fullmatch(line))
    headings = [line for line in lines[:first] if not cells.is_value(line)]
    if decimal == ",":
        return None
    if headings:
        return "," if "," in headings[-1] else None
    line = next(number for number, text in enumerate(head, 1) if lines[first] in text)
    raise InputError(
        f"{path}:{line}: {lines[first]!r} is either one number or two columns;"
        " give --decimal comma for one number, or --decimal point for two columns"
    )


def _mostly(answers: Iterable[object]) -> bool:
    counts = Counter(map(bool, answers))
    return counts[True] > counts[False]


@contextmanager
def _as_a_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and the XML parser raise
        raise InputError(f"{path}: this is not a complete .xlsx workbook ({error}); save it again") from None


def _pages(path: Path, file: BinaryIO) -> list[Any]:
    import openpyxl

    with _as_a_workbook(path), warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        with zipfile.ZipFile(path) as archive:
            _check_size(path, unpacked := sum(member.file_size for member in archive.infolist()))
        if unpacked > max(MAX_PACKING * path.stat().st_size, SMALL):
            raise InputError(f"{path}: it unpacks to over {MAX_PACKING} times its size; save it again, or as CSV")
        return list(openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets)


def _sheet_batches(path: Path, page: Any) -> Iterator[Batch]:
    with _as_a_workbook(path):
        rows = _sheet_rows(path, page)
        while batch := list(islice(rows, _BATCH)):
            yield _within_limits(path, [line for line, _ in batch], [row for _, row in batch])


def _sheet_rows(path: Path, page: Any) -> Iterator[tuple[int, list[str]]]:
    """One empty cell with a border can make a row 16,384 wide, so the cells past the limit have a limit too."""
    from openpyxl.cell.read_only import EMPTY_CELL

    padding = 0
    page.reset_dimensions()  # other programs often state the sheet's size wrongly
    for line, row in enumerate(page.iter_rows(), 1):
        if line > EXCEL_ROWS:
            raise InputError(f"{path}: it has more than the {EXCEL_ROWS:,} rows that Excel allows; save it again")
        if (padding := padding + max(len(row) - MAX_COLUMNS, 0)) > MAX_PADDING:
            raise InputError(f"{path}: many rows have formatted cells past column {MAX_COLUMNS}; delete those columns")
        if row:
            beyond = filter(partial(operator.is_not, EMPTY_CELL), row[MAX_COLUMNS:])
            yield line, [*map(_cell_text, row[:MAX_COLUMNS]), *filter(None, map(_cell_text, beyond))]


def _cell_text(cell: Any) -> str:
    """A cell as Excel would export it, but at full precision."""
    match cell.value:
        case None:
            return ""
        case bool(flag):
            return str(int(flag))
        case int(number) | float(number) if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            return f"{cells.spell(float(f'{number * 100:.15g}'))} %"
        case float(number):
            return cells.spell(number)
        case date() | time():
            return str(cell.value.isoformat())
        case timedelta():
            minutes, seconds = divmod(cell.value.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell.value)
