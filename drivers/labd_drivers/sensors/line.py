"""Any instrument that answers a query with a line of text, or streams such lines: an Arduino, a meter, a gauge."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from labd_drivers.base import Channel, Driver, Settings, Timeout, Values
from labd_drivers.line import Dialect, Line, ending

Ascii = Annotated[str, StringConstraints(pattern=r"^[\x00-\x7f]*$", max_length=256)]

# Noise in the middle of a number must not leave a shorter one for the pattern to find. ° and µ come in two encodings.
_CLEAN = re.compile(rb"(?:[\x02\x03\t -~]|\xc2?[\xb0\xb5](?=[A-Za-z])){1,256}")


class LineChannel(Settings):
    unit: str
    scale: float = 1.0
    offset: float = 0.0
    invalid: tuple[float, ...] = ()  # numbers that mean "no reading", before scaling

    def value(self, text: str | None) -> float | str:
        try:
            raw = float(text or "")
        except ValueError:
            return f"{text!r} is not a number" if text else "missing from the reply"
        if raw in self.invalid:
            return "no probe, or a broken one"
        value = float(f"{raw * self.scale + self.offset:.12g}")
        return value if math.isfinite(value) else "not a number"


class LineSensorSettings(Settings):
    query: Ascii | None = None  # without one, the instrument is expected to send lines by itself
    pattern: str  # a regular expression with a named group for each channel
    channels: dict[str, LineChannel] = Field(min_length=1)
    terminator: Ascii = "\r\n"  # after a query; a reply may end in CR, LF or both
    identify: Ascii | None = None  # a query such as *IDN?
    timeout: Timeout = 2.0

    @model_validator(mode="after")
    def _pattern_fits(self) -> Self:
        try:
            groups = re.compile(self.pattern).groupindex
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"the pattern is not a regular expression: {error}") from None
        for name in self.channels:
            if name not in groups:
                raise ValueError(f"the pattern has no group for the channel {name}: add (?P<{name}>[-+.0-9]+)")
        return self


class LineSensor(Driver[LineSensorSettings]):
    settings_model = LineSensorSettings

    def __init__(self, line: Line, settings: LineSensorSettings) -> None:
        super().__init__(line, settings)
        self._dialect = Dialect(ending(rb"[\r\n]"), settings.timeout, unmistakable=not settings.query)
        self._pattern = re.compile(settings.pattern)

    @classmethod
    def channels(cls, settings: LineSensorSettings) -> Mapping[str, Channel]:
        return {name: Channel(channel.unit) for name, channel in settings.channels.items()}

    async def identify(self) -> str:
        query = self.settings.identify
        if not query:
            await self.read()
            return "line sensor"

        def accept(frame: bytes) -> str | None:
            text = _text(frame)
            return text if text and text != query and not self._pattern.search(text) else None

        return await self.line.ask(self._dialect, self._request(query), accept)

    async def read(self) -> Values:
        query = self.settings.query
        whole = bool(query)  # a stream's first line may be partial, so it is skipped

        def accept(frame: bytes) -> re.Match[str] | None:
            nonlocal whole
            text, whole = _text(frame) if whole else "", True
            return self._pattern.search(text) if text and text != query else None

        def before_each_attempt() -> None:
            nonlocal whole
            whole = bool(query)

        found = await self.line.ask(self._dialect, self._request(query), accept, guard=before_each_attempt)
        return {name: channel.value(found[name]) for name, channel in self.settings.channels.items()}

    def _request(self, query: str | None) -> bytes:
        return (query + self.settings.terminator).encode() if query else b""


def _text(frame: bytes) -> str:
    line = frame.strip()
    return line.replace(b"\xc2", b"").decode("latin-1") if _CLEAN.fullmatch(line) else ""
