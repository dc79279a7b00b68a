"""A file's rows as lists of text, with their line numbers: from delimited text, or from a workbook."""

import csv
import operator
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer

from labd.core.errors import InputError
from labd.tables import cells

RawRow = tuple[int, list[str]]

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
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+")


@contextmanager
def open_rows(
    path: Path, decimal: str | None, sheet: str | None, expect: Collection[str] = ()
) -> Iterator[tuple[Iterator[RawRow], str | None]]:
    """The rows that are not empty, and the delimiter if there is one. Content decides the format, not the name."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a file")
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == _OLD_EXCEL:
            raise InputError(f"{path}: this is an Excel 97 or a password-protected workbook; save it as .xlsx or CSV")
        if magic == _ZIP:
            yield _filled(path, _workbook_rows(path, sheet, expect)), None
            return
        # Only "\n" ends a line where there is one, so that the CR CR LF of some loggers counts once.
        encoding, newline = _text_format(path)
        with path.open(encoding=encoding, errors="replace", newline=newline) as text:
            head = list(islice(text, SAMPLE_ROWS))
            head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
            delimiter = _delimiter(path, head, decimal)
            yield _filled(path, _text_rows(path, chain(head, text), delimiter)), delimiter
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: {size / 1e6:.0f} MB is over the limit of {MAX_BYTES / 1e6:.0f} MB; split the file")


def _filled(path: Path, rows: Iterable[RawRow]) -> Iterator[RawRow]:
    for row in rows:
        if len(row[1]) > MAX_COLUMNS and any(row[1][MAX_COLUMNS:]):
            raise InputError(f"{path}:{row[0]}: more than {MAX_COLUMNS} columns; put one reading on each row")
        if "".join(row[1]).strip():
            yield row


def _text_format(path: Path) -> tuple[str, str]:
    """The file's encoding and the character that ends its lines."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if len(head) == _HEAD and b"\0" not in head:
        head = head.rpartition(b"\n")[0] or head  # not in the middle of a character
    fitting = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0)
    texts = (match for match in fitting if str(match)[:1000].count("\0") <= 2)  # any bytes at all are valid Latin-1
    found = min(texts, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None:
        raise InputError(f"{path}: this is neither text nor an .xlsx workbook; export it as CSV")
    return found.encoding, "\n" if "\n" in str(found).rstrip() else "\r"


def _text_rows(path: Path, lines: Iterable[str], delimiter: str | None) -> Iterator[RawRow]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter or "\x1f", skipinitialspace=True)
    line = 1
    try:
        for fields in reader:
            if reader.line_num > line and sum(map(bool, map(str.strip, "".join(fields).split("\n")))) > 20:
                raise csv.Error("a quotation mark is never closed")
            yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: cannot be split into cells ({error}); repair or remove the line") from None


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


class _TooLarge(Exception):
    """A sheet is past a limit."""


def _workbook_rows(path: Path, sheet: str | None, expect: Collection[str]) -> Iterator[RawRow]:
    """The rows of the named sheet, or else of the first that has the most names of `expect` and a number."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, unpacked := sum(member.file_size for member in archive.infolist()))
        if unpacked > max(MAX_PACKING * path.stat().st_size, SMALL):
            raise InputError(f"{path}: it unpacks to over {MAX_PACKING} times its size; save it again, or as CSV")
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            if sheet is not None and sheet not in book.sheetnames:
                raise InputError(f"{path}: there is no sheet {sheet!r}; --sheet takes one of {book.sheetnames}")
            pages = sorted(book.worksheets, key=lambda page: -_names_in(page, expect)) if expect else book.worksheets
            page = book[sheet] if sheet else next(filter(_has_numbers, pages), pages[0])
            yield from _sheet_rows(page)
    except _TooLarge as error:
        raise InputError(f"{path}: {error}") from None
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and the XML parser raise
        raise InputError(f"{path}: this is not a complete .xlsx workbook ({error}); save it again") from None


def _names_in(page: Any, expect: Collection[str]) -> int:
    """The most that one row has."""
    rows = (cells.names_in(row) for _, row in islice(_sheet_rows(page), SAMPLE_ROWS))
    return max((len(each & set(map(cells.fold, expect))) for each in rows), default=0)


def _has_numbers(page: Any) -> bool:
    return any(cells.quantity(text, ".") for _, row in islice(_sheet_rows(page), SAMPLE_ROWS) for text in row)


def _sheet_rows(page: Any) -> Iterator[RawRow]:
    """One empty cell with a border can make a row 16,384 wide, so the cells past the limit have a limit too."""
    from openpyxl.cell.read_only import EMPTY_CELL

    padding = 0
    page.reset_dimensions()  # other programs often state the sheet's size wrongly
    for line, row in enumerate(page.iter_rows(), 1):
        if line > EXCEL_ROWS:
            raise _TooLarge(f"it has more than the {EXCEL_ROWS:,} rows that Excel allows; save it again")
        if (padding := padding + max(len(row) - MAX_COLUMNS, 0)) > MAX_PADDING:
            raise _TooLarge(f"many rows have formatted cells past column {MAX_COLUMNS}; delete those columns")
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
