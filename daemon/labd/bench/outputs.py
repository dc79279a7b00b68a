"""Setpoints: set through the gate by one writer at a time, and set again after an outage."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from labd.bench.gate import Gate
from labd.bench.heat.heaters import Heaters
from labd.bench.instrument import Instrument
from labd.bench.readbacks import Readbacks
from labd.bench.safe import SafeState
from labd.bench.session import NEEDLESS, Session
from labd.bench.session_states import State
from labd.bench.wanted import Output
from labd.config.instrument import HEAT, Role
from labd.config.lab import Lab
from labd.core.errors import Failed, Refused, Replaced
from labd_drivers.base import Driver

_SETPOINTS = {"heater": HEAT, "stirrer": "speed", "switch": "position"}


def output_of(name: str, role: Role) -> str:
    """The setpoint behind an instrument's role, under which a session knows its writer. A hotplate has two."""
    return name if role == "setpoint" else f"{name}.{_SETPOINTS.get(role, role)}"


class Outputs:
    """A setpoint is named as in `gas.flow`, and a rate is per minute."""

    def __init__(
        self,
        lab: Lab,
        instruments: Mapping[str, Instrument],
        gate: Gate,
        safe: SafeState,
        heaters: Heaters,
        readbacks: Readbacks,
    ) -> None:
        self._lab, self._instruments, self._gate, self._safe, self._heaters = lab, instruments, gate, safe, heaters
        self._readbacks = readbacks
        # One command at a time for each instrument, or restoring an output could undo an action.
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.routing: dict[str, str] = {}  # each valve that a dose is using, with its pump

    @contextmanager
    def reserve(self, valves: Mapping[str, float], pump: str) -> Iterator[None]:
        for valve in valves:
            self._refuse_if_routing(valve, pump)
        self.routing |= dict.fromkeys(valves, pump)
        try:
            yield
        finally:
            for valve in valves:
                del self.routing[valve]

    def _refuse_if_routing(self, setpoint: str, pump: str | None) -> None:
        if self.routing.get(setpoint, pump) != pump:
            raise Refused("busy", f"{setpoint} cannot turn while {self.routing[setpoint]} doses through it")

    def take(self, session: Session, writer: str, setpoint: str) -> None:
        self._refuse_if_routing(setpoint, None)
        session.take(setpoint, writer)

    async def turn(self, session: Session, valve: str, position: float) -> None:
        """For a dose, which has reserved the valve. Nothing relies on the position afterwards, so it is not kept."""
        name, _, key = valve.partition(".")
        await self._safe.confirm([name])
        async with self.locks[name]:
            self._gate.admit(session, name)
            session.outputs.get(name, Output()).forget(key)
            session.turned.add(valve)
            session.save()
            await self.send(session, name, key, position)

    async def put_back(self, session: Session) -> None:
        """Give their safe values to the valves that the session's doses have finished with."""
        for valve in sorted(session.turned - self.routing.keys()):
            name, _, key = valve.partition(".")
            session.turned.discard(valve)
            if key not in session.outputs.get(name, Output()).values:
                await self._safe.apply([name], only=key)

    def wanted(self, session: Session, setpoint: str, control: str | None = None) -> float | None:
        """The value that the session has set, unless it is heat that steers another channel."""
        name, _, key = setpoint.partition(".")
        output = session.outputs.get(name, Output())
        if self._lab.instruments[name].heats_with(key):
            return output.to if output.control == control else None
        return output.values.get(key)

    async def set(
        self,
        session: Session,
        writer: str,
        setpoint: str,
        value: float,
        *,
        rate: float | None = None,
        control: str | None = None,
    ) -> None:
        """Returns once it has been read back. `rate` is that of the ramp which this is a part of."""
        name, _, key = setpoint.partition(".")
        heat = self._lab.instruments[name].heats_with(key)
        if name in self._safe.pending and not heat:  # perhaps for another of its setpoints
            before = session.writers.get(setpoint)
            await self._safe.confirm([name])
            if session.writers.get(setpoint) != before:
                raise Replaced(f"a later command to {name} took its place")
        rules = self._gate.admit(session, name)
        rules.set(setpoint, value)
        self.take(session, writer, setpoint)
        async with self._writing(session, writer, setpoint) as output:
            if heat:
                output.reached = output.reached if output.control == control else None  # else of another channel
                output.to, output.control, output.rate = value, control, rate
                session.save()
                await self._heaters.start(session, self._instruments[name], rules)
            else:
                output.forget(key)
                output.values[key] = value
                output.rates |= {key: rate} if rate else {}
                session.save()
                await self.send(session, name, key, value)

    async def steady(self, session: Session, setpoint: str) -> bool:
        """Whether a ramp may take its next step: one from a value that has been lost would be a jump.

        If not, the supervisor finds out why, and holds the run or sets the value again.
        """
        name, _, key = setpoint.partition(".")
        instrument, declared = self._instruments[name], self._lab.setpoint(setpoint)
        if instrument.config.heats_with(key):
            return True
        steady = instrument.up and not (name in self._safe.pending or name in session.unsure or session.restoring)
        if steady and declared.readback:
            try:
                shown, wanted = await instrument.driver.read_channel(declared.readback), self.wanted(session, setpoint)
                steady = wanted is None or (
                    not isinstance(shown, str) and declared.matches(shown, declared.encoded(wanted))
                )
            except Exception as error:
                instrument.failed(error)
                steady = False
        self._readbacks.awaited(setpoint, not steady)
        return steady or (declared.confirms_itself and not instrument.up)  # nothing else would notice that

    async def aim(self, session: Session, writer: str, setpoint: str, value: float) -> None:
        """Move a setpoint that this writer has, as a ramp does. A heater's follows within seconds."""
        name, _, key = setpoint.partition(".")
        instrument, output = self._instruments[name], session.outputs[name]
        if instrument.config.heats_with(key):
            self._gate.admit(session, name).set(setpoint, value)
            output.to = value
            session.save()
        elif self._lab.setpoint(setpoint).confirms_itself and value != output.values.get(key):
            await self.set(session, writer, setpoint, value, rate=output.rates.get(key))
        elif value != output.values.get(key) and name not in self._safe.pending:
            self._gate.admit(session, name).set(setpoint, value)
            async with self._writing(session, writer, setpoint):
                output.values[key] = value
                session.save()
                with suppress(Failed):  # it is not `steady` now, and is set again once the instrument answers
                    await self.send(session, name, key, value, patient=False)

    async def send(self, session: Session, name: str, key: str, value: float, *, patient: bool = True) -> None:
        """If the session is parked meanwhile, the safe state wins, and the value is set when it is restored."""
        instrument = self._instruments[name]
        made_safe = instrument.made_safe

        def overtaken() -> bool:
            return session.state is State.PARKED or (instrument.made_safe != made_safe and not session.set_up)

        async def send(driver: Driver[Any]) -> None:
            if overtaken():
                return
            if key in instrument.config.declared and instrument.config.watchdog:
                instrument.armed = True
                await driver.feed()
            try:
                await driver.set(key, value)
            except Refused:  # by the guard, perhaps only because another of its setpoints is being made safe
                if overtaken() or await self._safe.confirm([name]):
                    raise
                await driver.set(key, value)

        with self._readbacks.changing(f"{name}.{key}"):
            try:
                await instrument.insist(send, self._lab.grace if patient else 0.0)
            except (Failed, Refused):
                if not overtaken() or session.over:
                    raise
            finally:
                if instrument.made_safe != made_safe and not session.set_up:  # this may have come after that
                    self._safe.begin([name], only=key)

    @asynccontextmanager
    async def _writing(self, session: Session, writer: str, setpoint: str) -> AsyncIterator[Output]:
        """Wait for the instrument. Of several writers that wait, only the latest gets it.

        A command that fails or is cut short may still have been carried out, so it is undone.
        """
        name, _, key = setpoint.partition(".")
        async with self.locks[name]:
            if not session.writes(setpoint, writer):
                raise Replaced(f"a later command to {name} took its place")
            config, output = self._lab.instruments[name], session.outputs.setdefault(name, Output())
            before = output.values.get(key)
            try:
                yield output
            except (Exception, asyncio.CancelledError) as error:
                if not (session.attended and session.writes(setpoint, writer)):  # another sees to it
                    raise
                if str(error) == NEEDLESS:  # what its branch has set stays
                    session.unsure.update([name] if self._instruments[name].up else [])
                elif config.heats_with(key) or (key in config.safe_values and not _refused_by_driver(error)):
                    self._forget(session, name, key)
                    await self._safe.apply([name], only=key)
                else:
                    output.values = {each: value for each, value in output.values.items() if each != key}
                    output.values |= {} if before is None else {key: before}
                    session.save()
                raise

    def _forget(self, session: Session, name: str, key: str) -> None:
        if output := session.outputs.get(name):
            if self._lab.instruments[name].heats_with(key):
                output.to = output.control = output.rate = None
            output.forget(key)
            session.save()

    async def off(self, session: Session, writer: str, setpoint: str) -> None:
        """Switch heat off, or give any other setpoint its safe value. One that has none stays as it is."""
        name, _, key = setpoint.partition(".")
        config = self._lab.instruments[name]
        session.take(setpoint, writer)
        if config.heats_with(key):
            self._heaters.own_up(name)
            session.outputs.get(name, Output()).reached = None
        elif key not in config.safe_values:
            return
        session.cancel_restoring()  # it would mistake this for a failure; the next beat restarts it
        self._forget(session, name, key)
        if await self._safe.apply([name], only=key):
            raise Failed(f"{name} has not confirmed that it is off; labd keeps trying and no longer feeds its watchdog")

    def interrupted_by_safe_state(self, session: Session) -> bool:
        """Whether the safe state differs from what the session wants."""
        for name, output in session.outputs.items():
            safe = self._lab.instruments[name].safe_values
            if output.to is not None or any(safe.get(key, value) != value for key, value in output.values.items()):
                return True
        return False

    async def present(self, setpoint: str) -> float:
        """What the instrument says now, whoever set it."""
        declared, instrument = self._lab.setpoint(setpoint), self._instruments[setpoint.partition(".")[0]]
        channel = declared.readback or declared.effect or HEAT
        shown = await instrument.insist(lambda driver: driver.read_channel(channel), self._lab.grace)
        if isinstance(shown, str):
            raise Failed(f"{setpoint} cannot be read ({shown})")
        return float(shown)


def _refused_by_driver(error: BaseException) -> bool:
    """It is known not to have been sent."""
    return isinstance(error, Refused) and error.rule == "range"
