"""Connects labd to its simulators. Only the transports are swapped, so no driver knows that it is simulated."""

import asyncio
import io
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from pydantic import ValidationError
from ruamel.yaml import YAML

from labd.bench.bench import Bench
from labd.bench.questions import numbers
from labd.bench.runtime.thread import Caller
from labd.bench.session import Session
from labd.config.document import faults, keys_of
from labd.config.lab import Lab
from labd.config.route import Selector
from labd.config.setpoints import position
from labd.core import events
from labd.core.errors import InputError
from labd.core.quantity import convert
from labd.core.question import SUBMISSION, Question
from labd.store.marks import SIMULATED
from labd.store.rows import Run
from labd_drivers.errors import PortError
from labd_simulators import ContainerSpec, InstrumentSpec, Scenario, SelectorSpec, Simulation, serve

OPERATOR = "the simulated operator"
SCENARIO = Scenario  # the model of the lab file's `simulation`


def simulate(lab: Lab, seed: int = 0) -> Simulation:
    """A fresh world from the lab file. Raises FileError for what is wrong in its `simulation:` section."""

    def end(given: str | Selector | None) -> str | SelectorSpec | None:
        if not isinstance(given, Selector):
            return given
        valve = lab.setpoint(given.valve)
        return SelectorSpec(given.valve, {position(valve, word): name for word, name in given.positions.items()})

    containers = {name: ContainerSpec(each.capacity, each.volume) for name, each in lab.containers.items()}
    instruments = {
        name: InstrumentSpec(
            each.driver,
            each.port,
            each.settings.model_dump(),
            each.vessel,
            end(each.source),
            end(each.into),
            each.sensor,
        )
        for name, each in lab.instruments.items()
    }
    try:
        scenario = Scenario.model_validate(lab.simulation or {}, context={"quantity": convert})
        return Simulation(containers, instruments, scenario, seed)
    except ValidationError as error:
        found = faults(error, keys_of(Scenario), ("simulation",))
    except ValueError as error:
        found = [(("simulation",), str(error))]
    for location, message in found:
        lab.document.complain(location, message)
    lab.document.raise_problems()
    raise AssertionError


class SimulatedBench:
    """A simulated world on the bench's virtual clock. It can outlast a Bench, as a real bench outlasts a crash."""

    def __init__(self, lab: Lab, seed: int = 0) -> None:
        self.simulation = simulate(lab, seed)
        self.name = f"{SIMULATED}{secrets.token_hex(4)}"
        self.patient = True  # time runs at 1x while only a person can move things on
        self.epoch = round(time.time())  # UTC at which this world begins
        self._base = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._scheduled: set[str] = set()  # questions that the operator is going to answer

    def now(self) -> float:
        """Seconds since this world began."""
        return self._base + (self._loop.time() if self._loop else 0.0)

    def utc(self) -> float:
        return self.epoch + self.now()

    def follow(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """From here on, time passes as it does on this loop."""
        self._base, self._loop = self.now() - (loop.time() if loop else 0.0), loop

    def skip(self, seconds: float) -> None:
        """Let time pass with no labd running."""
        self._base += seconds
        self.simulation.advance(self.now())

    def transport(self, port: str) -> "_SimulatedTransport":
        return _SimulatedTransport(self, port)

    def attend(self, bench: Bench) -> None:
        """Let the scripted operator see this bench's questions, and let the world see what people do to it."""
        self._scheduled.clear()
        bench.recorder.listeners.append(lambda event: self._notice(bench, event))
        for question in bench.questions.open.values():
            self._schedule_reply(bench, question)

    def waits(self, bench: Bench, caller: Caller) -> bool:
        """Whether this run, or what is done by hand, waits for a real person or for its turn, and not for the bench."""
        if not self.patient:
            return False
        if not isinstance(caller, Run):
            return any(self._waits_for_person(bench, each) for each in bench.sessions.values())
        if session := bench.sessions.get(caller.id):
            return self._waits_for_person(bench, session)
        if caller.details.not_before:  # hurrying to its start would use up the time of others
            in_use = any(each.attended and (each.run or each.claims) for each in bench.sessions.values())
            return in_use or bool(bench.questions.open)
        return not bench.sessions.free(caller.details.claims)

    def _waits_for_person(self, bench: Bench, session: Session) -> bool:
        if not ((bench.questions.open or session.holds) and session.attended):
            return False
        asked = {each.id for each in bench.questions.open.values() if each.run == session.run}
        busy = session.run and session.working > 0  # a lease counts as working all through an action
        return session.needs_person or (bool(asked) and asked.isdisjoint(self._scheduled) and not busy)

    def _notice(self, bench: Bench, event: events.Event) -> None:
        if isinstance(event, events.Asked):
            self._schedule_reply(bench, bench.questions.open[event.question.id])
        elif isinstance(event, events.Poured):
            self.simulation.pour(event.pump, event.volume, self.now())
        elif isinstance(event, events.Refill):
            self.simulation.refill(event.container, event.volume, self.now())

    def _schedule_reply(self, bench: Bench, question: Question) -> None:
        if question.kind == "proposal" or question.id.endswith(SUBMISSION):  # for a program, and for a real person
            return
        reply = self.simulation.operator.reply(question.kind, question.message, list(question.wants), self.now())
        if reply is None:
            return

        def answer() -> None:
            self._scheduled.discard(question.id)
            if not reply.yes:
                bench.questions.close(question, "no", OPERATOR)
            elif question.status == "open":
                with suppress(InputError):  # the question stays open, as it would for a person
                    given = {name: reply.values[name] for name in question.wants if name in reply.values}
                    bench.questions.record(question, numbers(question, given), OPERATOR)

        self._scheduled.add(question.id)
        asyncio.get_running_loop().call_later(reply.delay, answer)


class _SimulatedTransport:
    """A transport with a simulated port at its other end."""

    def __init__(self, bench: SimulatedBench, port: str) -> None:
        self._now, self._name, self._port = bench.now, port, bench.simulation.ports[port]
        self._on_data: Callable[[bytes], None] | None = None

    async def open(self, on_data: Callable[[bytes], None], on_lost: Callable[[Exception], None]) -> None:
        if not self._port.plugged(self._now()):
            raise PortError(f"cannot open {self._name}: its cable is out")
        self._port.receive(b"", self._now())  # discard what was sent while the port was closed
        self._loop, self._on_data, self._on_lost = asyncio.get_running_loop(), on_data, on_lost

    def write(self, data: bytes) -> None:
        if not self._port.plugged(now := self._now()):
            self._loop.call_soon(self._on_lost, OSError("its cable is out"))
            return
        for delay, reply in self._port.receive(data, now):
            self._loop.call_later(delay, self._deliver, reply)

    def _deliver(self, data: bytes) -> None:
        if self._on_data:
            self._on_data(data)

    async def close(self) -> None:
        self._on_data = None


@asynccontextmanager
async def served(lab: Lab, seed: int = 0) -> AsyncIterator[tuple[Simulation, dict[str, str], str]]:
    """Serve the lab's instruments in real time. Gives each one's port, and a lab file that points at them."""
    simulation = simulate(lab, seed)
    async with serve(simulation) as ports:
        yaml, text = YAML(), io.StringIO()
        yaml.width = 1000
        data = yaml.load(lab.document.text)
        served_on = {name: ports[each.port] for name, each in lab.instruments.items() if each.port}
        for name, port in served_on.items():
            data["instruments"][name]["port"] = port
        data["simulated"] = f"sim-{secrets.token_hex(4)}"
        yaml.dump(data, text)
        yield simulation, served_on, text.getvalue()
