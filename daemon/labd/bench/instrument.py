"""One instrument as the bench knows it: its driver, whether it answers, and whether it is still the same one."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from labd.bench.recorder import Recorder
from labd.config.instrument import InstrumentConfig
from labd.core import events
from labd.core.errors import Failed, LabdError, Refused
from labd.core.secrets import secret
from labd.core.text import span
from labd_drivers.base import Alarm, Driver
from labd_drivers.errors import BadRequest, DriverError, LinkError
from labd_drivers.line import Line, Transport

T = TypeVar("T")
OpenTransport = Callable[[str], Transport | None]  # by port; None is the real one

RETRY_GAP = 0.5  # s
STARTUP_TIMEOUT = 3.0  # s for which an instrument is tried before a run begins
REFUSALS = 3  # tolerated before giving up: a garbled read-back looks like a refusal
REPORTED_SILENCE = 5.0  # s; a shorter silence is counted as an error, but raises no event


class Instrument:
    def __init__(self, name: str, config: InstrumentConfig, line: Line, recorder: Recorder) -> None:
        self.name, self.config, self.line = name, config, line
        self.driver: Any = make_driver(config, line)
        self.identity: str | None = None
        self.error: DriverError | None = None  # the latest; None once the instrument answers again
        self.errors: Counter[str] = Counter()
        self.down_since: float | None = None
        self.interruptions = 0  # counts all that may have stopped a pump, except a person at its keypad
        self.made_safe = 0  # how often it, or one of its setpoints, has been
        self.armed = False  # labd has fed the watchdog of its declared setpoints, and not disarmed it since
        self.factor = 1.0  # a pump's true volume for each mL that it counts
        self.corrections: dict[str, tuple[float, float]] = {}  # channel -> slope, offset
        self.on_alarm: Callable[[Instrument, Alarm], None] = lambda instrument, alarm: None
        self.on_identity: Callable[[Instrument], None] = lambda instrument: None
        self.on_connect: Callable[[Instrument, float], None] = lambda instrument, outage: None
        self._recorder = recorder
        self._generation: int | None = None  # of the line, when the instrument was last identified on it
        self._connecting = asyncio.Lock()
        self._loss_reported = False
        self.driver.on_alarm = self._alarm

    @property
    def up(self) -> bool:
        return self._generation == self.line.generation

    async def connect(self) -> Driver[Any]:
        """The driver, once the instrument has been identified since the last sign of a reset or a swap."""
        if not self.up:
            async with self._connecting:
                if not self.up:
                    self.identity = await self.driver.connect()
                    self._generation = self.line.generation
                    self.on_identity(self)
                    self._reconnected()
        return self.driver  # type: ignore[no-any-return]

    async def answers(self) -> bool:
        try:
            await self.insist(lambda driver: driver.read(), STARTUP_TIMEOUT)
        except Failed:
            return False
        return True

    def _reconnected(self) -> None:
        outage = 0.0 if self.down_since is None else self._recorder.now() - self.down_since
        if self._loss_reported:
            message = f"{self.name} answers again after {span(outage)}"
            self._recorder.emit(events.LinkBack(message, instrument=self.name))
        self.error, self.down_since, self._loss_reported = None, None, False
        self.on_connect(self, outage)

    def failed(self, error: Exception) -> DriverError:
        """Note an exchange that went wrong. Silence may be a power cut, so the instrument is identified again."""
        error = as_driver_error(self.config, error)
        self.errors[error.code] += 1
        self.interruptions += 1
        self.error, self._generation = error, None
        now = self._recorder.now()
        self.down_since = now if self.down_since is None else self.down_since
        if not self._loss_reported and now - self.down_since >= REPORTED_SILENCE:
            self._loss_reported = True
            self._recorder.emit(events.LinkLost(f"{self.name} does not answer: {error}", instrument=self.name))
        return error

    def _alarm(self, alarm: Alarm) -> None:
        self.interruptions += alarm.kind != "warning"
        if alarm.kind == "reset":
            self._generation = None
        if alarm.kind == "reset" and self.identity is None and self.line.generation:  # normal at first contact
            self._recorder.emit(events.SwitchedOn(f"{self.name} has been switched on or reset", instrument=self.name))
        else:
            message = f"{self.name} reported: {alarm.text}"
            self._recorder.emit(events.Alarm(message, instrument=self.name, alarm=alarm.kind))
        self.on_alarm(self, alarm)

    async def insist(self, command: Callable[[Any], Awaitable[T]], timeout: float) -> T:
        """Try a command that is harmless to repeat until it works, or fail after `timeout` seconds."""
        deadline, refusals = self._recorder.now() + timeout, 0
        while True:
            try:
                return await command(await self.connect())
            except BadRequest as refusal:
                raise Refused("range", f"{self.name}: {refusal}") from None
            except LabdError:  # the gate's guard
                raise
            except Exception as raised:
                error = self.failed(raised)
                refusals += not isinstance(error, LinkError)
                if refusals >= REFUSALS or self._recorder.now() >= deadline:
                    raise Failed(f"{self.name}: {error}") from None
            await asyncio.sleep(RETRY_GAP)


class _BrokenDriver:
    """Stands in for a plug-in's driver that could not be made, so that the other instruments can still be stopped."""

    def __init__(self, fault: DriverError) -> None:
        self._fault = str(fault)

    def __getattr__(self, method: str) -> Callable[..., NoReturn]:
        def fail(*arguments: object) -> NoReturn:
            raise DriverError(self._fault)

        return fail


def make_driver(config: InstrumentConfig, line: Line) -> Any:
    assert config.kind is not None
    try:
        return config.kind(line, config.settings)
    except Exception as error:
        return _BrokenDriver(as_driver_error(config, error))


def as_driver_error(config: InstrumentConfig, error: Exception) -> DriverError:
    """A bug in a driver, which may be a plug-in's, counts as an instrument that does not answer."""
    return error if isinstance(error, DriverError) else DriverError(f"the driver {config.driver} has a bug: {error!r}")


async def disarm_pumps(instruments: Iterable[Instrument]) -> None:
    """Switch off the watchdogs of the pumps among these, which would sound an alarm once labd stops polling."""

    async def disarm(pump: Instrument) -> None:
        with suppress(Exception):
            await pump.driver.release()

    await asyncio.gather(*(disarm(each) for each in instruments if "pump" in each.config.roles))


def make_lines(configs: Mapping[str, InstrumentConfig], open_transport: OpenTransport) -> dict[str, Line]:
    """One line for each port. Where instruments share one, the settings that the file states win over a driver's."""
    stated_last = sorted(configs.values(), key=lambda each: bool(each.serial))
    by_port = {each.port: each for each in stated_last if each.port}
    return {
        port: Line(port, each.line_settings, transport=open_transport(port) or _own_transport(each, port))
        for port, each in by_port.items()
    }


def _own_transport(config: InstrumentConfig, port: str) -> Transport | None:
    """For a standard such as OPC UA."""
    return config.kind.transport(port, config.settings, secret) if config.kind else None


def make_instruments(
    configs: Mapping[str, InstrumentConfig], lines: Mapping[str, Line], recorder: Recorder
) -> dict[str, Instrument]:
    return {
        name: Instrument(name, config, lines[config.port], recorder)
        for name, config in configs.items()
        if config.kind and config.port
    }
