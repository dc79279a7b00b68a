"""An instrument that sends a line of text, such as an Arduino. The line is made to fit the lab file's pattern."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from labd_simulators.instruments.base import Simulator

FORMATS = (".3f", ".2f", ".1f", ".0f", "+.3f", "+.2f", "+.1f", "+.0f")
FIELD = re.compile(r"\{(\w+)\}")
CLASSES = {"CATEGORY_DIGIT": "0", "CATEGORY_SPACE": " "}


def _example(parsed: Iterable[tuple[Any, Any]], fields: dict[int, str]) -> str:
    """A short text that fits a parsed pattern, with `{name}` where a channel's group stands."""
    text = ""
    for operator, argument in parsed:
        match str(operator):
            case "LITERAL":
                text += chr(argument)
            case "RANGE":
                text += chr(argument[0])
            case "CATEGORY":
                text += CLASSES.get(str(argument), "x")
            case "ANY" | "NOT_LITERAL" | "NEGATE":
                text += "x"
            case "IN":
                text += _example(argument[:1], fields)
            case "BRANCH":
                text += _example(argument[1][0], fields)
            case "SUBPATTERN":
                text += f"{{{fields[argument[0]]}}}" if argument[0] in fields else _example(argument[3], fields)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _example(argument[2], fields) * min(max(argument[0], 1), 80)
    return text


class LineSensor(Simulator):
    def build(self) -> None:
        settings = self.settings
        self.terminator = (settings.get("terminator", "\r\n") or settings.get("query") or "\n").encode()[-1:]
        self.channels = settings["channels"]
        self.probes = {name: self.rig.probe(name, entry["unit"]) for name, entry in self.channels.items()}
        self.stream = self.timer(self._stream)
        pattern = re.compile(settings["pattern"])
        fields = {index: name for name, index in pattern.groupindex.items() if name in self.channels}
        # The standard library has no public way to take a pattern apart.
        self.template = self.rig.setup.reply or _example(re._parser.parse(pattern.pattern), fields)  # type: ignore[attr-defined, unused-ignore]
        for formats in itertools.islice(itertools.product(FORMATS, repeat=len(self.channels)), 5000):
            self.formats = dict(zip(self.channels, formats, strict=True))
            found = pattern.search(self._line(dict.fromkeys(self.channels, 12.0)))
            if found and all(found[name] == format(12, form) for name, form in self.formats.items()):
                return
        raise ValueError(
            f"cannot make up a line that fits the pattern of {self.rig.name}; under `instruments`, give it a `reply` "
            f'such as "T={{{next(iter(self.channels))}}}"'
        )

    def power_up(self) -> None:
        if not self.settings.get("query"):
            self.stream.start(1)

    def answer(self, request: bytes) -> bytes:
        if self._matches_command("identify", request):
            return f"Simulated,line sensor,{1 + self.swaps}\r\n".encode()
        return self._reading() if self._matches_command("query", request) else b""

    def _matches_command(self, key: str, request: bytes) -> bool:
        command = (self.settings.get(key) or "").encode()
        return bool(command) and request in (command.strip(), command.removesuffix(self.terminator))

    def _stream(self) -> None:
        self.stream.start(1)
        self.say(self._reading())

    def _reading(self) -> bytes:
        return f"{self._line({name: self._raw(name) for name in self.channels})}\r\n".encode()

    def _raw(self, name: str) -> float:
        entry, probe = self.channels[name], self.probes[name]
        if probe.broken and entry.get("invalid"):
            return float(entry["invalid"][0])
        return float((probe.read() - entry.get("offset", 0.0)) / entry.get("scale", 1.0))

    def _line(self, raws: dict[str, float]) -> str:
        shown = {name: format(raw, self.formats[name]) for name, raw in raws.items()}
        return FIELD.sub(lambda field: shown.get(field[1], field[0]), self.template)
