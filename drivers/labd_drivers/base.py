"""The base class of all drivers, which declare their channels and setpoints; and heaters, stirrers, pumps and switches.

Values are plain floats in °C, rpm, mL, mL/min and s, or in a declared unit. A driver never repeats a command that
starts something, and rejects what is out of range instead of clipping it.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo

from labd_drivers.case_insensitive import CaseInsensitive
from labd_drivers.errors import BadRequest, InstrumentError, LinkError
from labd_drivers.line import Line, SerialSettings, Transport
from labd_drivers.quantities import TOLERANCE, require
from labd_drivers.setpoint import Setpoint

CONFIRM_GAP = 0.2  # s between two looks at a read-back


def in_unit(unit: str) -> BeforeValidator:
    """Mark a setting as a float in `unit`.

    A host that lets people type quantities passes `context={"quantity": convert}`; `convert(text, unit)` gives
    the float.
    """

    def convert(value: Any, info: ValidationInfo) -> Any:
        return info.context["quantity"](value, unit) if info.context and value is not None else value

    return BeforeValidator(convert)


Timeout = Annotated[float, Field(gt=0, le=60), in_unit("s")]
"""How long to wait for a reply."""


def _not_zero(scale: float) -> float:
    if not scale:
        raise ValueError("a scale of 0 would hide every reading; use another")
    return scale


Scale = Annotated[float, AfterValidator(_not_zero)]


class Settings(CaseInsensitive):
    """A driver's own keys in the lab file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Channel:
    unit: str
    measured: bool = True  # False for a setpoint or a switch position, which may rightly stay the same for ever


@dataclass(frozen=True)
class Alarm:
    """An event that the instrument reports only once.

    `reset`: it lost power or restarted. `fault`: it has shut down or lost control. `timeout`: its watchdog has fired.
    `warning`: it goes on working.
    """

    kind: Literal["reset", "stall", "timeout", "fault", "warning"]
    text: str


Values = dict[str, float | str]
"""For each channel a finite number, or a few words on why there is none."""

S = TypeVar("S", bound=Settings)


class Driver(ABC, Generic[S]):
    """One instrument on a line. Making one does no I/O."""

    settings_model: ClassVar[type[Settings]]
    serial: ClassVar[SerialSettings] = SerialSettings()  # the factory's default line settings
    needs: ClassVar[tuple[str, str] | None] = None  # a module that it needs, and the extra of labd that installs it

    def __init__(self, line: Line, settings: S) -> None:
        self.line = line
        self.settings = settings
        self.guard: Callable[[], None] = lambda: None  # called under the line's lock before each starting command
        self.on_alarm: Callable[[Alarm], None] = lambda alarm: None  # called whenever the instrument reports an alarm

    @classmethod
    def channels(cls, settings: S) -> Mapping[str, Channel]:
        return {}

    @classmethod
    def setpoints(cls, settings: S) -> Mapping[str, Setpoint]:
        """A driver that declares any also implements `write`."""
        return {}

    @classmethod
    def watchdog(cls, settings: S) -> float | None:
        """Seconds without `feed` after which the instrument makes itself safe; None if it never does."""
        return None

    @classmethod
    def address(cls, settings: S) -> Hashable:
        """What tells this instrument from others on its port. None if it has to have the port to itself."""
        address = getattr(settings, "address", None)
        return None if address is None else (address, getattr(settings, "coil", None))

    @classmethod
    def transport(cls, port: str, settings: S, secret: Callable[[str], str | None]) -> Transport | None:
        """A transport of the driver's own for this port. `secret` gives a password by the name of its variable."""
        return None

    @classmethod
    def serial_for(cls, settings: S) -> SerialSettings:
        """The factory's line settings, where they depend on the model or the register map."""
        return cls.serial

    @abstractmethod
    async def identify(self) -> str:
        """Return the instrument's identity, which differs if it was swapped. Changes no output."""

    async def check(self) -> str:
        """Identify the instrument, and refuse one whose units or mode do not fit the settings. Changes no output."""
        return await self.identify()

    async def connect(self) -> str:
        """Check the instrument, and disable whatever would start by itself.

        It may be running, and may hold the only record of a dose: this starts nothing and clears no counter.
        """
        return await self.check()

    async def read(self) -> Values:
        """Read every channel."""
        return {}

    async def write(self, name: str, value: float) -> None:
        """Send a setpoint, with `guard=self.guard` and `stopping=True`: any value may be the safe one.

        It must be harmless to repeat, and need no earlier `connect`.
        """
        raise BadRequest(f"this driver cannot set {name}")

    async def set(self, name: str, value: float) -> None:
        """Change a setpoint, and return once it has been read back."""
        if (setpoint := all_setpoints(type(self), self.settings).get(name)) is None:
            raise BadRequest(f"this instrument has no setpoint called {name}")
        value = setpoint.check(name, value)
        if ability := next((each for each in ABILITIES if each.name == name and isinstance(self, each.kind)), None):
            await ability.command(self, value)
            return
        await self.write(name, value)
        await self._confirm(name, setpoint, value)

    async def _confirm(self, name: str, setpoint: Setpoint, value: float) -> None:
        assert setpoint.readback
        loop = asyncio.get_running_loop()
        deadline = loop.time() + setpoint.settles
        while True:
            late = loop.time() >= deadline
            try:
                shown = await self.read_channel(setpoint.readback)
            except LinkError:  # a valve may be silent while it turns
                if loop.time() >= deadline:
                    raise
            else:
                if not isinstance(shown, str) and setpoint.matches(shown, value):
                    return
                if late:
                    said = f"unreadable ({shown})" if isinstance(shown, str) else setpoint.show(shown)
                    raise InstrumentError(f"{name} is {said} after it was set to {setpoint.show(value)}")
            await asyncio.sleep(CONFIRM_GAP)

    async def read_channel(self, name: str) -> float | str:
        return (await self.read())[name]

    async def feed(self) -> None:
        """Restart the watchdog's timer. It is also called before a declared setpoint is set, to arm the watchdog."""

    async def release(self) -> None:
        """Disarm the watchdog of an instrument that is already safe, so that it can be used by hand."""


class Heater(Driver[S]):
    """Has at least the channels `temperature` and `setpoint`."""

    can_cool: ClassVar[bool] = False

    @abstractmethod
    async def heat(self, celsius: float) -> None:
        """Make any fallback setpoint cold, arm the watchdog, start, and confirm the setpoint by reading it back."""

    @abstractmethod
    async def adjust(self, celsius: float) -> None:
        """Change the setpoint of a heater that is on, and confirm it. Safe to call every few seconds for days."""

    @abstractmethod
    async def heat_off(self) -> None:
        """Stop heating and confirm it by reading back."""


class Stirrer(Driver[S]):
    """Has at least the channel `speed`."""

    @abstractmethod
    async def stir(self, rpm: float) -> None:
        """Stir at this speed, or stop at 0, and confirm the setpoint by reading it back."""


class Compensated(Driver[S]):
    """A sensor whose reading depends on the temperature of the liquid."""

    @abstractmethod
    async def compensate(self, celsius: float) -> None:
        """Use this temperature from the next reading on. Cheap enough to call before every one."""


@dataclass(frozen=True)
class PumpRange:
    min_volume: float
    min_rate: float
    max_rate: float
    watchdog: float | None = None  # s of silence after which the pump stops by itself
    counts: bool = True  # else its doses are timed
    bounded: bool = True  # it is given a volume, and stops there by itself


@dataclass(frozen=True)
class PumpState:
    running: bool
    counter: float  # mL moved since `prepare`, by the pump's own count
    stalled: bool = False
    most: float | None = None  # of a timed pump, whose `counter` is the least; infinite if another process started it


class Pump(Driver[S]):
    """A dose is `prepare`, `start`, then `poll` until it is no longer running."""

    @classmethod
    @abstractmethod
    def range(cls, settings: S) -> PumpRange: ...

    @abstractmethod
    def deliverable(self, volume: float) -> float:
        """The largest volume up to `volume` that the pump can be set to deliver in one start; 0 if there is none."""

    def check_dose(self, volume: float, rate: float) -> float:
        """Refuse a dose that the pump cannot be set to exactly. Returns the volume without floating-point error."""
        limits, encoded = self.range(self.settings), self.deliverable(volume)
        require("rate", rate, limits.min_rate, limits.max_rate, "mL/min")
        # Zero means "for ever" to a syringe pump, and a negative volume reverses a peristaltic one.
        if not encoded or not math.isclose(encoded, volume, rel_tol=10 * TOLERANCE):
            raise BadRequest(f"the pump cannot be set to {volume:g} mL; the nearest below is {encoded:g} mL")
        return encoded

    @abstractmethod
    async def prepare(self, volume: float, rate: float) -> float:
        """Configure one finite dose, clear the counter and read both back. Returns the counter's baseline."""

    @abstractmethod
    async def start(self) -> None:
        """Send the start command, once. After a LinkError the pump may or may not be running: `poll` tells."""

    @abstractmethod
    async def poll(self) -> PumpState:
        """Read the pump's state, even without a `prepare` in this process. The counter is final once it has stopped."""

    @abstractmethod
    async def stop(self) -> None:
        """Stop, cancel any pause and confirm that the pump is idle, keeping its counter. Needs no earlier `connect`."""


class Switch(Driver[S]):
    """Has the channel `position`, 1 for on."""

    @abstractmethod
    async def switch(self, on: bool) -> None:
        """Move the switch and confirm it by reading back."""


class Ability(NamedTuple):
    """A setpoint that comes with a base class, and whose command confirms it."""

    kind: type
    name: str
    setpoint: Setpoint
    command: Callable[[Any, float], Awaitable[None]]


ABILITIES = (
    Ability(Heater, "temperature", Setpoint(None, "degC"), lambda driver, value: driver.heat(value)),
    Ability(Stirrer, "speed", Setpoint(None, "rpm", low=0, effect="speed"), lambda driver, value: driver.stir(value)),
    Ability(
        Switch,
        "position",
        Setpoint("position", positions={"off": 0.0, "on": 1.0}),
        lambda driver, value: driver.switch(bool(value)),
    ),
)


def all_setpoints(kind: type[Driver[S]], settings: S) -> dict[str, Setpoint]:
    """Those that it declares, and those of a heater, a stirrer or a switch."""
    declared, channels = dict(kind.setpoints(settings)), kind.channels(settings)
    for name, setpoint in declared.items():
        if setpoint.readback not in channels:
            raise TypeError(f"its setpoint {name} has no channel to be read back from")
    return declared | {each.name: each.setpoint for each in ABILITIES if issubclass(kind, each.kind)}
