"""What all descriptions share: channels, setpoints with their read-backs, and a watchdog."""

import math
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, Self, TypeVar, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from labd_drivers.base import Channel, Driver, Scale, Settings, in_unit
from labd_drivers.errors import BadRequest
from labd_drivers.line import Line
from labd_drivers.setpoint import Setpoint

SWITCH_WORDS = {"off": 0.0, "on": 1.0, "false": 0.0, "true": 1.0}


def spelt(pattern: str, advice: str) -> AfterValidator:
    """Text that has to fit a pattern. The advice leaves the text out, which may be a misplaced password."""

    def check(text: Any) -> Any:
        if isinstance(text, str) and not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def refuse(at: tuple[str, ...], message: str) -> NoReturn:
    """For a check of the whole description, so that the mistake is reported at its own line."""
    raise ValidationError.from_exception_data(
        "description", [{"type": "value_error", "loc": at, "input": None, "ctx": {"error": message}}]
    )


def _number_or_word(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("expected the number or the word that is sent for this position")
    return str(value).lower() if isinstance(value, bool) else value


_WORD = spelt(r"[\w.+-]{1,40}", "use up to 40 letters, digits and _.+-")  # so it cannot hold a second command
Name = Annotated[str, spelt(r"[A-Za-z_]\w{0,39}", "a name starts with a letter and has up to 40 letters, digits and _")]
Word = Annotated[str, _WORD]
_Position = Annotated[Annotated[float, Field(strict=True)] | str, BeforeValidator(_number_or_word), _WORD]


class Reading(Settings):
    """A channel that arrives as text or as a number. value = raw × scale + offset"""

    unit: str = ""
    scale: Scale = 1.0
    offset: float = 0.0
    invalid: tuple[float, ...] = ()  # numbers that mean "no reading", before scaling
    words: dict[str, float] = {}  # replies that stand for a number

    def value(self, text: str | None, words: Mapping[str, float] = {}) -> float | str:
        """`words` are those of a setpoint's positions, and count if the channel has none of its own."""
        known = {word.casefold(): number for word, number in (self.words or words).items()}
        if not self.unit and known.keys() <= SWITCH_WORDS.keys():  # a thermometer that says OFF is not at 0 °C
            known = SWITCH_WORDS | known
        if (number := known.get((text or "").strip().casefold())) is not None:
            return number
        try:
            raw = float((text or "").replace("_", "?"))  # Python reads 2_5 as 25
        except ValueError:
            return f"{text[:40]!r} is not a number" if text else "missing from the reply"
        if raw in self.invalid:
            return "no probe, or a broken one"
        if not self.words and words.keys() - SWITCH_WORDS.keys():  # it would be taken for a word's place in the list
            return f"{raw:g} is none of {', '.join(words)}"
        value = float(f"{raw * self.scale + self.offset:.12g}")
        return value if math.isfinite(value) else "not a number"


class DescribedSetpoint(Settings):
    """A subclass adds where the value is written. raw = (value - offset) / scale"""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    unit: str | None = None
    positions: dict[Word, _Position] = {}  # each with what is sent for it
    readback: str
    within: float = Field(default=0.0, ge=0)
    settles: Annotated[float, Field(ge=0, le=60), in_unit("s")] = 2.0
    effect: str | None = None
    scale: Scale = 1.0
    offset: float = 0.0

    @model_validator(mode="before")
    @classmethod
    def _within_in_its_unit(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, Mapping) and info.context and data.get("within") and isinstance(data.get("unit"), str):
            return {**data, "within": info.context["difference"](data["within"], data["unit"])}
        return data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.positions) == (self.unit is not None):
            raise ValueError('give either `unit` (which is "" for a plain number) or `positions`')
        if self.positions and (self.within or self.effect or (self.scale, self.offset) != (1, 0)):
            raise ValueError("`within`, `effect`, `scale` and `offset` do not apply to `positions`")
        if len({isinstance(each, str) for each in self.positions.values()}) > 1:
            raise ValueError("the `positions` are either all numbers or all words")
        return self

    def words(self, channel: Any) -> dict[str, float]:
        """If words are sent for its positions: the number that stands for each in the read-back."""
        sent = [each.casefold() for each in self.positions.values() if isinstance(each, str)]
        own = {word.casefold(): number for word, number in getattr(channel, "words", {}).items()}
        if own and (missing := [word for word in sent if word not in own]):
            raise ValueError(f"add {missing[0]} to the `words` of the channel {self.readback}")
        known = own or (SWITCH_WORDS if SWITCH_WORDS.keys() >= set(sent) else {})
        numbers = {word: known.get(word, float(place)) for place, word in enumerate(sent, 1)}
        if len(set(numbers.values())) < len(numbers):
            raise ValueError(f"the channel {self.readback} needs a different number for each of {', '.join(numbers)}")
        return numbers

    def rounded(self, raw: float) -> float:
        """What the wire leaves of a raw number."""
        return raw

    def raw(self, value: float) -> float:
        if not math.isfinite(raw := float(f"{(value - self.offset) / self.scale:.12g}")):
            raise BadRequest(f"{value:g} is too large to be sent")
        return self.rounded(raw)

    def declared(self, channel: Any) -> Setpoint:
        words = self.words(channel)
        return Setpoint(
            self.readback,
            self.unit or "",
            {name: words[each.casefold()] if isinstance(each, str) else each for name, each in self.positions.items()},
            self.within,
            self.settles,
            effect=self.effect,
            encoded=lambda value: float(f"{self.raw(value) * self.scale + self.offset:.12g}"),
        )


class DescribedWatchdog(Settings):
    """A timer in the instrument. A subclass adds where `value` is written, to arm it and to restart it."""

    after: Annotated[float, Field(ge=1), in_unit("s")]
    value: float = 1.0
    off: float | None = None  # the value that disarms it


def check_description(channels: Mapping[str, Any], setpoints: Mapping[str, DescribedSetpoint]) -> None:
    for name, setpoint in setpoints.items():
        for key, channel in (("readback", setpoint.readback), ("effect", setpoint.effect)):
            if channel is None:
                continue
            if channel not in channels:
                refuse(("setpoints", name, key), f"has to be one of the `channels`: {', '.join(channels)}")
            if channels[channel].unit != (setpoint.unit or ""):
                refuse(("setpoints", name), f"give it and the channel {channel} the same `unit`; `scale` converts")
        try:
            setpoint.words(channels[setpoint.readback])
        except ValueError as error:
            refuse(("setpoints", name, "positions"), str(error))


D = TypeVar("D", bound=Settings)


class Described(Driver[D]):
    """Its settings have `channels`, `setpoints` and `watchdog`, each in the subclass's own kind."""

    def __init__(self, line: Line, settings: D) -> None:
        super().__init__(line, settings)
        self._parts = parts = cast(Any, settings)
        self._words = {each.readback: each.words(parts.channels[each.readback]) for each in parts.setpoints.values()}

    @classmethod
    def channels(cls, settings: Any) -> Mapping[str, Channel]:
        shown = {each.readback for each in settings.setpoints.values()}
        return {name: Channel(each.unit, measured=name not in shown) for name, each in settings.channels.items()}

    @classmethod
    def setpoints(cls, settings: Any) -> Mapping[str, Setpoint]:
        return {name: each.declared(settings.channels[each.readback]) for name, each in settings.setpoints.items()}

    @classmethod
    def watchdog(cls, settings: Any) -> float | None:
        return settings.watchdog.after if settings.watchdog else None

    @abstractmethod
    async def put(self, where: Any, raw: float | str, *, setpoint: bool) -> None:
        """Write to a setpoint's or a watchdog's place. Only a `setpoint` is guarded, and may be a stop."""

    def value(self, name: str, text: str | None) -> float | str:
        """For a channel that is a `Reading`."""
        reading: Reading = self._parts.channels[name]
        return reading.value(text, self._words.get(name, {}))

    async def write(self, name: str, value: float) -> None:
        described = self._parts.setpoints[name]
        if described.positions:
            raw = described.positions[self.setpoints(self.settings)[name].show(value)]
        else:
            raw = described.raw(value)
        await self.put(described, raw, setpoint=True)

    async def feed(self) -> None:
        if watchdog := self._parts.watchdog:
            await self.put(watchdog, watchdog.value, setpoint=False)

    async def release(self) -> None:
        if (watchdog := self._parts.watchdog) and watchdog.off is not None:
            await self.put(watchdog, watchdog.off, setpoint=False)
