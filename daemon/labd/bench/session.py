"""A session: the instruments and containers claimed by one run, or by a lease for actions from outside a run."""

import asyncio
import math
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session_states import TRANSITIONS, Change, State
from labd.bench.wanted import Output
from labd.config.limits import Limits
from labd.core import events
from labd.core.errors import Aborted, Failed, LabdError, Replaced, Tripped

STOCK = "stock"  # the key of the hold that a refill lifts
ON_ITS_WAY = "recovering"  # the key of the hold while a vessel is brought back to its temperature
NEEDLESS = "no longer needed"  # why a branch is stopped though nothing has gone wrong with it
RESUME_ADVICE = "Look at the bench, then run `labd resume` (or `labd clear`, if no daemon is running)."


@dataclass(frozen=True)
class Hold:
    key: str
    reason: str
    remedy: str
    since: float
    by_person: bool = True  # else a condition lifts it
    cold: bool = False  # the bench is made safe at once, instead of after `waits.heated`
    id: str = ""  # differs from that of an earlier hold with the same key
    container: str = ""  # that has to be refilled or emptied

    @property
    def releasable(self) -> bool:
        """Whether a person can lift it just by saying so."""
        return self.by_person and not self.key.startswith(events.UNCERTAIN)

    def stored(self) -> dict[str, Any]:
        left_out = ("key", "id") if self.container else ("key", "id", "container")
        return {name: value for name, value in vars(self).items() if name not in left_out}


def within(part: str, action: str) -> bool:
    """Whether the first id is that of this action, or of one of its parts."""
    return f"{part}/".startswith(f"{action}/")


def _hold_id(owner: str, key: str, since: float) -> str:
    return f"hold-{zlib.crc32(f'{owner} {key} {since}'.encode(errors='replace')):08x}"


class Doing(Protocol):
    """An action that is under way, as a person sees and steers it."""

    @property
    def next(self) -> str:
        """What follows it in its list, if anything."""

    def describe(self) -> str: ...


class Session:
    def __init__(self, owner: str, run: str | None, claims: frozenset[str], recorder: Recorder) -> None:
        self.owner, self.run, self.claims = owner, run, claims
        self.limits: dict[str, Limits] = {}
        self.holds: dict[str, Hold] = {}
        self.outputs: dict[str, Output] = {}
        self.writers: dict[str, str] = {}  # output, such as `plate.temperature` -> the id of the action that has it
        self.on_taken: list[Callable[[str, str], None]] = []  # called with the output and its new writer
        self.identities: dict[str, str] = {}
        self.unsure: set[str] = set()  # instruments that may have lost their setpoints
        self.began_elsewhere = False  # in an earlier process, perhaps with instruments that this one lacks
        self.turned: set[str] = set()  # valves that a dose has left where it needed them
        self.delay = 0.0  # s by which holds, outages, `skip` and `extend` have moved its end
        self.used = False  # an action has begun, so its vessels may no longer be as they were
        self.disturbed = 0.0  # when an outage last spoilt what was being done
        self.unmet: dict[str, str] = {}  # by instrument: the conditions that the present trial did not get
        self.results: dict[str, Any] = {}  # the named results of the run, and of its present trial, summarized
        self.waiting_since: float | None = None  # for a person or a model
        self.working = 0  # actions under way, less those that wait for a person
        self.doing: dict[str, Doing] = {}  # the actions that are under way, by id, the outer ones first
        self.on_over: Callable[[], object] = lambda: None
        self.restoring: asyncio.Task[Any] | None = None
        self._state, self._since = State.ACTIVE, recorder.now()
        self._over: LabdError | None = None
        self._unheld_since = -math.inf
        self._raised: list[str] = []  # the latest keys given to `hold_once`
        self._recorder = recorder
        self._blocks: list[Interruptible] = []

    @property
    def state(self) -> State:
        return self._state

    @property
    def since(self) -> float:
        """When it entered its state."""
        return self._since

    def change(self, change: Change) -> None:
        """The only way to another state. A change that the table lacks is a bug, and raises KeyError."""
        if (state := TRANSITIONS[self._state][change]) is not self._state:
            self._state, self._since = state, self._recorder.now()
            self.save()

    @property
    def over(self) -> LabdError | None:
        """The error that ended the session."""
        return self._over

    @property
    def attended(self) -> bool:
        """Whether this process is supervising the session, and it has not ended."""
        return self._state not in (State.AWAY, State.OVER)

    @property
    def set_up(self) -> bool:
        """Whether its instruments have its setpoints, and not the safe state's."""
        return self._state in (State.ACTIVE, State.RECOVERING)

    @property
    def needs_person(self) -> bool:
        return any(hold.by_person for hold in self.holds.values())

    def unbroken_since(self) -> float:
        """When the last hold or outage ended. It is infinite during one."""
        return math.inf if self.holds or self._state is not State.ACTIVE else max(self._since, self._unheld_since)

    def hold(
        self,
        key: str,
        reason: str,
        remedy: str,
        *,
        by_person: bool = True,
        cold: bool = False,
        actor: str = "labd",
        container: str = "",
    ) -> None:
        if key not in self.holds:
            now = self._recorder.now()
            self.holds[key] = Hold(key, reason, remedy, now, by_person, cold, _hold_id(self.owner, key, now), container)
            self.save()
            event = events.Hold(reason, run=self.run, actor=actor, key=key, remedy=remedy, by_person=by_person)
            self._recorder.emit(event)

    def hold_once(self, key: str, reason: str, remedy: str) -> None:
        """A cold hold that replay does not raise again after a person has lifted it."""
        if key not in self._raised:
            self._raised = [*self._raised[-20:], key]
            self.hold(key, reason, remedy, cold=True)

    def lift(self, key: str, actor: str = "labd") -> None:
        if hold := self.holds.pop(key, None):
            self._unheld_since = self._recorder.now()
            self.save()
            self._recorder.emit(events.Lifted(f"no longer held: {hold.reason}", run=self.run, actor=actor, key=key))

    def release(self, actor: str, which: Callable[[Hold], bool] = lambda hold: True) -> list[str]:
        """Lift those of the holds that a person may lift by saying so. Returns a sentence for each."""
        holds = [each for each in self.holds.values() if each.releasable and which(each)]
        for hold in holds:
            self.lift(hold.key, actor)
        if self._state is State.AWAY:  # the person has seen the outage so far
            self._since, self.waiting_since = self._recorder.now(), None
            self.save()
        return [f"lifted the hold on {self.owner}: {hold.reason}" for hold in holds]

    def take(self, output: str, writer: str) -> None:
        """Make this action the output's one writer. That ends the ramp or loop that had it."""
        self.writers[output] = writer
        self.save()
        for listener in list(self.on_taken):
            listener(output, writer)

    @contextmanager
    def yielding(self, action: str, outputs: Container[str]) -> Iterator[None]:
        """End the block with Replaced if anything but this action, or a part of it, takes one of these outputs."""

        def taken(output: str, writer: str) -> None:
            if output in outputs and not within(writer, action):
                block.interrupt(Replaced(f"it was ended by a later command to {output.partition('.')[0]}"))

        with Interruptible() as block:
            self.on_taken.append(taken)
            try:
                yield
            finally:
                self.on_taken.remove(taken)

    def writes(self, output: str, writer: str) -> bool:
        return self.writers.get(output, writer) == writer  # a session stored by 0.1.0 names no writers

    def cancel_restoring(self) -> None:
        if self.restoring:
            self.restoring.cancel()
            self.restoring = None

    def disturb(self, how: str) -> None:
        self.disturbed = self._recorder.now()
        self.save()
        self._recorder.emit(events.Disturbed(how, run=self.run))

    def miss(self, instrument: str, what: str) -> None:
        """Note that the bench has not given what the procedure asked for. The first of each instrument is kept."""
        if self.run and not self.over and instrument not in self.unmet:
            self.unmet[instrument] = what
            self.save()
            self._recorder.emit(events.Unmet(what, run=self.run))

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """While nothing in a session is at work, the session is waiting, and `waits.heated` applies."""
        self.working += 1
        try:
            yield
        finally:
            self.working -= 1

    def end(self, error: LabdError) -> None:
        """Interrupt whatever is being done, and let nothing follow."""
        if self._state is not State.OVER:
            self._over = error
            self.change(Change.END)
            self.cancel_restoring()
            for block in self._blocks:
                asyncio.get_running_loop().call_soon(block.interrupt, error)
            self.on_over()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """All work for this session is done inside such a block, so that `end` can reach it."""
        if self.over:
            raise self.over
        with Interruptible() as block:
            self._blocks.append(block)
            try:
                yield
            finally:
                self._blocks.remove(block)

    def save(self) -> None:
        """Store a run's session. A lease is not stored: after a restart its instruments are safe and free."""
        if self.run:
            state = {
                "claims": sorted(self.claims),
                "holds": {key: hold.stored() for key, hold in self.holds.items()},
                "outputs": {name: output.stored() for name, output in self.outputs.items()},
                "writers": dict(self.writers),
                "identities": dict(self.identities),
                "used": self.used,
                "delay": self.delay,
                "disturbed": self.disturbed,
                "unmet": dict(self.unmet),
                "results": self.results,
                "raised": list(self._raised),
                "left": self._since if self._state is State.AWAY else None,
                "waiting_since": self.waiting_since,
                "over": self.over and [self.over.code, str(self.over)],
            }
            self._recorder.remember(f"session/{self.run}", state)

    @classmethod
    def recall(cls, run: str, state: dict[str, Any], alive: float, recorder: Recorder) -> "Session":
        session = cls(run, run, frozenset(state["claims"]), recorder)
        session.holds = {
            key: Hold(**hold | {"key": key, "id": _hold_id(run, key, hold["since"])})
            for key, hold in state["holds"].items()
        }
        session.outputs = {name: Output.recall(output) for name, output in state["outputs"].items()}
        session.identities, session.disturbed = state["identities"], state["disturbed"]
        session.writers, session.unmet = state.get("writers", {}), state.get("unmet", {})
        session.used, session._raised = state.get("used", True), state["raised"]
        session._state, session._since = State.AWAY, state["left"] or alive
        session.delay, session.results = state.get("delay", 0.0), state.get("results", {})
        session.began_elsewhere, session.waiting_since = True, state["waiting_since"]
        session.save()
        if state["over"]:
            code, reason = state["over"]
            session.end({Tripped.code: Tripped, Aborted.code: Aborted}.get(code, Failed)(reason))
        return session
