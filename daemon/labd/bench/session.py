"""A session: the instruments and containers claimed by one run, or by a lease for actions from outside a run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Interruptible
from labd.config.limits import Limits
from labd.core import events
from labd.core.errors import Aborted, Failed, LabdError, Tripped

STOCK = "stock"  # the key of the hold that a refill lifts


@dataclass(frozen=True)
class Hold:
    key: str
    reason: str
    remedy: str
    since: float
    by_person: bool = True  # else a condition lifts it
    cold: bool = False  # the bench is made safe at once, instead of after `waits.heated`

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "key"}


@dataclass
class Output:
    """An instrument's setpoints as the owner wants them. They are kept during the safe state, to be restored."""

    to: float | None = None  # °C
    control: str | None = None
    speed: float | None = None  # rpm
    on: bool | None = None


class Session:
    def __init__(self, owner: str, run: str | None, claims: frozenset[str], recorder: Recorder) -> None:
        self.owner, self.run, self.claims = owner, run, claims
        self.limits: dict[str, Limits] = {}
        self.holds: dict[str, Hold] = {}
        self.outputs: dict[str, Output] = {}
        self.identities: dict[str, str] = {}
        self.parked = False  # the instruments are in the safe state, and `outputs` wait to be restored
        self.half_restored = False  # parked, but restoring has begun, so some outputs may be on
        self.unsure: set[str] = set()  # instruments that may have lost their setpoints
        self.disturbed = 0.0  # when an outage last spoilt what was being done
        self._raised: list[str] = []  # the latest keys given to `hold_once`
        self.left: float | None = None  # when labd stopped supervising it; None while it is supervised
        self.waiting_since: float | None = None  # for a person or a model
        self.working = 0  # actions under way, less those that wait for a person
        self.over: LabdError | None = None  # the error that ended the session
        self.on_over: Callable[[], object] = lambda: None
        self.restoring: asyncio.Task[Any] | None = None
        self._recorder = recorder
        self._blocks: list[Interruptible] = []

    @property
    def attended(self) -> bool:
        """Whether this process is supervising the session, and it has not ended."""
        return self.left is None and not self.over

    @property
    def needs_person(self) -> bool:
        return any(hold.by_person for hold in self.holds.values())

    def hold(
        self, key: str, reason: str, remedy: str, *, by_person: bool = True, cold: bool = False, actor: str = "labd"
    ) -> None:
        if key not in self.holds:
            self.holds[key] = Hold(key, reason, remedy, self._recorder.now(), by_person, cold)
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
            self.save()
            self._recorder.emit(events.Lifted(f"no longer held: {hold.reason}", run=self.run, actor=actor, key=key))

    def release(self, actor: str, *, but: str = "", only: str = "") -> list[str]:
        """Lift the holds that a person may lift by saying so. Returns a sentence for each."""
        holds = [each for each in self.holds.values() if each.by_person and not each.key.startswith(events.UNCERTAIN)]
        holds = [each for each in holds if each.key != but and only in ("", each.key)]
        for hold in holds:
            self.lift(hold.key, actor)
        if self.left is not None:  # the person has seen the outage so far
            self.left, self.waiting_since = self._recorder.now(), None
            self.save()
        return [f"lifted the hold on {self.owner}: {hold.reason}" for hold in holds]

    def cancel_restoring(self) -> None:
        if self.restoring:
            self.restoring.cancel()
            self.restoring = None

    def disturb(self, how: str) -> None:
        self.disturbed = self._recorder.now()
        self.save()
        self._recorder.emit(events.Disturbed(how, run=self.run))

    def end(self, error: LabdError) -> None:
        """Interrupt whatever is being done, and let nothing follow."""
        if self.over is None:
            self.over = error
            self.save()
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
                "outputs": {name: vars(output).copy() for name, output in self.outputs.items()},
                "identities": dict(self.identities),
                "disturbed": self.disturbed,
                "raised": list(self._raised),
                "left": self.left,
                "waiting_since": self.waiting_since,
                "over": self.over and [self.over.code, str(self.over)],
            }
            self._recorder.remember(f"session/{self.run}", state)

    @classmethod
    def recall(cls, run: str, state: dict[str, Any], alive: float, recorder: Recorder) -> "Session":
        session = cls(run, run, frozenset(state["claims"]), recorder)
        session.holds = {key: Hold(**hold | {"key": key}) for key, hold in state["holds"].items()}
        session.outputs = {name: Output(**output) for name, output in state["outputs"].items()}
        session.identities, session.disturbed = state["identities"], state["disturbed"]
        session._raised = state["raised"]
        session.left, session.waiting_since = state["left"] or alive, state["waiting_since"]
        session.parked = True
        if state["over"]:
            code, reason = state["over"]
            session.over = {Tripped.code: Tripped, Aborted.code: Aborted}.get(code, Failed)(reason)
        session.save()
        return session
