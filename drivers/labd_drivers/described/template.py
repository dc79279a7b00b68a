"""Commands with a place for a value, such as `SET {value:.1f}`. Other braces are left alone, as JSON needs."""

import re
from collections.abc import Mapping

from labd_drivers.quantities import plain

_PLACE = re.compile(r"\{value(?::([^{}]*))?\}")
_FORMAT = re.compile(r"[+ ]?0?\d{0,2}(?:d|x|X|\.\d[feEg])")


def check_template(template: str, positions: Mapping[str, float | str] | None) -> None:
    """`positions` is None where the template may do without `{value}`."""
    places = _PLACE.findall(template)
    if len(places) > 1 or (not places and positions is not None):
        raise ValueError(f"{template!r} needs {{value}} once, where the value goes")
    if places and places[0] and not _FORMAT.fullmatch(places[0]):
        raise ValueError(f"cannot use the format {places[0]!r}: write {{value}}, {{value:.2f}} or {{value:04d}}")
    for name, sent in (positions or {}).items():
        if places[0] and (isinstance(sent, str) or as_sent(template, sent) != sent):
            raise ValueError(f"the format {places[0]!r} does not fit the position {name}; write {{value}}")


def fill(template: str, raw: float | str) -> str:
    return _PLACE.sub(lambda place: _spell(raw, place[1] or ""), template)


def as_sent(template: str, raw: float) -> float:
    form = _PLACE.findall(template)[0]
    return float(int(_spell(raw, form), 16) if form.endswith(("x", "X")) else _spell(raw, form))


def _spell(raw: float | str, form: str) -> str:
    if isinstance(raw, str):
        return raw
    if not form:
        return plain(raw, 9)
    rounded = round(raw) if form[-1] in "dxX" else float(format(raw, form)) + 0.0  # which leaves no negative zero
    return format(rounded, form)
