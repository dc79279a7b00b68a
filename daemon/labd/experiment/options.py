"""`--station`, `--set` and `--carry-on`. They become the file's last comment, so that its stored text says all."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from labd.config.document import Document
from labd.config.lab import Lab
from labd.core.errors import InputError, NotFound
from labd.experiment.parameters import Parameter

_MARK = "\n# labd options: "
# Under these keys a word is never an instrument or a container.
_PROSE = {
    "name",
    "names",
    "objective",
    "description",
    "message",
    "sample",
    "procedure",
    "model",
    "goal",
    "tools",
    "smiles",
}


class Options(NamedTuple):
    station: str | None = None
    fixed: Mapping[str, str] = {}
    carry_on: str | None = None  # the campaign that this run is the rest of
    more: int | None = None  # its steps

    @classmethod
    def typed(
        cls, station: str | None, settings: Sequence[str], run: str | None = None, more: int | None = None
    ) -> "Options":
        if more and not run:
            raise InputError("--more goes with --carry-on RUN")
        if wrong := [each for each in settings if "=" not in each]:
            raise InputError(f'write --set "{wrong[0][:40]}=VALUE"')
        fixed = {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in settings)}
        return cls(station, fixed, run, more)

    @classmethod
    def of(cls, text: str) -> "Options":
        _, mark, line = text.rpartition(_MARK)
        try:
            station, given, run, more = cls(*json.loads(line)) if mark else cls()
            fixed = {str(name): str(value) for name, value in given.items()}
            return cls(station and str(station), fixed, run and str(run), more and int(more))
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"remove the comment that begins{_MARK[1:]!r}, which only labd writes") from None

    def added_to(self, text: str) -> str:
        if self == Options():
            return text
        return f"{text.partition(_MARK)[0]}{_MARK}{json.dumps(list(self if self.carry_on else self[:2]))}\n"

    @classmethod
    def from_the_start(cls, text: str) -> str:
        """The text without `--carry-on`."""
        options = cls.of(text)
        return cls(options.station, options.fixed).added_to(text.partition(_MARK)[0]) if options.carry_on else text

    def apply(self, document: Document, lab: Lab) -> None:
        if self.station is not None:
            if self.station not in lab.stations:
                raise NotFound("station", self.station, lab.stations)
            names = lab.stations[self.station]
            document.data = _renamed(document.data, names)
            if isinstance(limits := document.data.get("limits"), dict):
                document.data["limits"] = {names.get(name, name): each for name, each in limits.items()}
        for name, value in self.fixed.items():
            _fix(document.data, name, value)
        if self.carry_on:
            _carry_on(document.data, self.carry_on, self.more)


def _renamed(data: Any, names: Mapping[str, str], key: str = "") -> Any:
    if isinstance(data, dict):
        return {each: _renamed(value, names, each) for each, value in data.items()}
    if isinstance(data, list):
        return data if key == "parameters" else [_renamed(each, names, key) for each in data]
    if not isinstance(data, str) or key in _PROSE | {"maximize", "minimize"}:
        return data
    return names.get(data) or re.sub(
        r"(?<![\w$.])[A-Za-z_]\w*(?=\.[A-Za-z_])", lambda found: names.get(found[0], found[0]), data
    )


def _carry_on(data: dict[str, Any], run: str, more: int | None) -> None:
    """The earlier run has done the fixed trials and the design, and has the warm start."""
    if not data.get("goal") or data.get("shared"):
        raise InputError("--carry-on is for a campaign with a `goal`, on one bench")
    data |= {"warm_start": [run], "trials": [], "design": None}
    if more and isinstance(budget := data.get("budget") or {}, dict):
        data["budget"] = budget | {"steps": more}


def _fix(data: dict[str, Any], name: str, value: str) -> None:
    """In a search it becomes the only choice."""
    parameters, trials = data.get("parameters"), data.get("trials")
    if not isinstance(parameters, dict) or name not in parameters:
        raise NotFound("parameter", name, parameters if isinstance(parameters, dict) else ())
    try:
        parameter = Parameter.model_validate(parameters[name])
    except ValueError:  # it is reported with its line
        return
    try:
        parameter.accept(value)
    except InputError as error:
        raise InputError(f"--set {name}: {error}") from None
    if data.get("goal") or data.get("design"):
        parameters[name] = {"choices": {value: parameter.properties.get(value, {})}}
    if isinstance(trials, list) or not (data.get("goal") or data.get("design")):
        data["trials"] = [row | {name: value} if isinstance(row, dict) else row for row in trials or [{}]]
