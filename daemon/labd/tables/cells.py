"""What one cell says: a number in some country's spelling, a time, a word for "no value", or a heading."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Texts = NDArray[Any]  # of numpy's StringDType, which takes a quarter of the memory of a list of str

SPLIT_ADVICE = (
    "this row has more cells than the header; if 87,5 stands for one number,"
    " write 87.5, put it in quotation marks, or save the file with semicolons"
)

_MISSING = re.compile(r"|[-–—?]+|[-+]?(nan|inf(inity)?)|#?n[./]?[ad]\.?|null|none|#[a-z/0]+[!?]", re.IGNORECASE)
_QUANTITY = re.compile(
    r"(?P<sign>[-+−]?)"
    r"(?P<digits>\d{1,3}(?:[ \xa0\u202f'’]\d{3})+(?:[.,]\d+)?|[.,]?\d[\d.,]*)"
    r"(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>(?:[%‰°℃]|[^\W\d_])[^\s\d:]{0,11}(?: ?[CF]|[23])?)?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*|[1-9]\d?(,\d\d)+,\d{3}")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_MOMENT = re.compile(
    r"\[?([a-z]{3,9},? )?(\d{1,4}[-/.] ?(\d{1,2}|[a-z]{3,9})[-/.] ?\d{2,4}|\d+:\d\d|\d{8}[T_ ]\d{4}"
    r"|\d{1,2}\.? [a-z]{3,9}\.?,? \d{2,4}|[a-z]{3,9}\.? \d{1,2},? \d{2,4})",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"(.*?)\s*[(\[（［]([^()\[\]（）［］]*)[)\]）］]")
_TRAILING_UNIT = re.compile(r"(.+?)(?:, | / | in )([^\s,=]{1,8})|(.+?)\s*(%|°\w)")
_UNIT = re.compile(
    r"|[(\[].*[)\]]|%.{0,3}|°.?|(?i:deg ?[CF]|volts?|amps?|celsius|percent)|[^\s/]{1,5}/[^\s/]{1,5}"
    r"|[mµunkMh]?(s|g|[lL]|V|A|W|Pa|bar|m|Hz)|sec|min|h|K|C|F|rpm|ppm|psi|NTU|m?AU|mM|pH|[hH]{2}:mm(:ss)?"
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # as East Asian keyboards type ASCII
_BATCH = 4096


class Ambiguous(ValueError):
    """A number such as 1,234 in a file that does not show its decimal mark."""

    def __init__(self, text: str) -> None:
        super().__init__(
            f"{text!r} has either a decimal mark or a thousands separator, and the file does not show which;"
            " write it with more or fewer decimals"
        )
        self.text = text


def as_texts(texts: Sequence[str]) -> Texts:
    return np.array(texts, dtype=np.dtypes.StringDType())


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text) is not None


def is_date_or_time(text: str) -> bool:
    """Whether the cell starts like a date or a time of day."""
    return _MOMENT.match(text) is not None and quantity(text, ".") is None


def is_value(text: str) -> bool:
    return quantity(text, ".") is not None or is_date_or_time(text)


def is_unit(text: str) -> bool:
    return _UNIT.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name for comparing: lower case, with spaces, hyphens and underscores all alike."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split "T (°C)", "T [°C]", "T / °C" or "Yield %"."""
    if bracketed := _BRACKETED.fullmatch(heading):
        name, inside = bracketed.groups()
        return (name, inside.strip()) if len(inside) <= 12 and ":" not in inside else name_and_unit(name)
    if trailing := _TRAILING_UNIT.fullmatch(heading):
        return trailing[1] or trailing[3], trailing[2] or trailing[4]
    return heading, ""


def names_in(row: Sequence[str]) -> set[str]:
    """Its cells as headings, folded, with and without their units."""
    return {fold(name) for text in row for name in (text, name_and_unit(text.strip())[0])}


def spell(number: float) -> str:
    """A number as text that reads the same under either decimal convention."""
    text = repr(number).removesuffix(".0")
    return text + "0" if _AMBIGUOUS.fullmatch(text.lstrip("-")) else text


def quantity(text: str, decimal: str | None) -> tuple[float, str] | None:
    """The number and the unit after it, or None. `decimal` matters only for spellings such as 1,234."""
    match = _QUANTITY.fullmatch(text if text.isascii() else text.translate(_FULL_WIDTH))
    if match is None:
        return None
    digits = re.sub(r"[^\d.,]", "", match["digits"])
    if _AMBIGUOUS.fullmatch(match["digits"]) and not match["exponent"]:
        if decimal is None:
            raise Ambiguous(text)
        mark = decimal
    else:
        mark = _own_mark(digits)
    whole, _, fraction = digits.partition(mark)
    if not (whole.isdigit() or not whole or _GROUPED.fullmatch(whole)) or not (fraction or "0").isdigit():
        return None
    number = float(f"{re.sub('[.,]', '', whole)}.{fraction}0{match['exponent'] or ''}")
    if not math.isfinite(number):
        return None
    return -number if match["sign"] in ("-", "−") else number, match["unit"] or ""


def _own_mark(digits: str) -> str:
    """The decimal mark that a spelling implies: the last separator, unless it is repeated."""
    last = "," if digits.rfind(",") > digits.rfind(".") else "."
    return last if digits.count(last) < 2 else {",": ".", ".": ","}[last]


def decimal_mark(columns: list[Texts], delimiter: str | None) -> str | None:
    """The file's decimal mark, going by the numbers that can be read only one way."""
    shown, seen = set(), set()
    for mark in ".,":
        for column in columns:
            column = column[:: len(column) // 50_000 + 1]
            marked = np.flatnonzero(np.strings.find(column, mark) >= 0)
            for text in column[marked[:: len(marked) // 200 + 1]].tolist():
                if (match := _QUANTITY.fullmatch(text)) and quantity(text, "."):
                    seen.add(mark)
                    if not _AMBIGUOUS.fullmatch(match["digits"]):
                        shown.add(_own_mark(match["digits"]))
    if shown:
        return shown.pop() if len(shown) == 1 else None
    if "," not in seen:
        return "."
    return "," if delimiter == ";" and "." not in seen else None


def numbers(texts: Texts, decimal: str | None, *, bare: bool = False) -> NDArray[np.float64]:
    """Many cells at once, with NaN where there is no number. Plain stretches are left to `float`."""
    values = np.empty(len(texts))
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        try:
            values[start : start + _BATCH] = _plain(batch, decimal)
        except ValueError:
            found = {text: quantity(text, decimal) or (math.nan, "") for text in dict.fromkeys(batch.tolist())}
            values[start : start + _BATCH] = [
                math.nan if bare and found[text][1] else found[text][0] for text in batch.tolist()
            ]
    return values


def _plain(texts: Texts, decimal: str | None) -> NDArray[np.float64]:
    """The fast path. Raises ValueError unless every cell is empty or a plain number."""
    doubtful = "_" if decimal == "." else "."  # Python would read 1_000, and 1.000 where the comma is the mark
    if np.strings.find(texts, doubtful).max() >= 0:
        raise ValueError
    if decimal == ",":
        texts = np.strings.replace(texts, ",", ".")
    return (texts if texts.all() else np.where(texts, texts, "nan")).astype(np.float64)


def heading(column: str) -> str:
    """Folded, and without its unit or the number that tells it from a namesake."""
    return fold(name_and_unit(column.partition(" #")[0])[0])
