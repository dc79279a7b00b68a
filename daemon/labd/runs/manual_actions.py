"""Actions that come from outside a run: from a person, over the API, or from an MCP client."""

import asyncio
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import structlog
from pydantic import BaseModel

from labd.actions.base import Action, vocabulary
from labd.actions.context import Frame
from labd.actions.tools import Tool, parse_call, tool, usable
from labd.actions.variables import Variables
from labd.bench.bench import Bench
from labd.bench.channels import LiveScope, no_variables
from labd.bench.gate import Rules
from labd.bench.liquid.stock import Bounds
from labd.bench.outputs import output_of
from labd.bench.runtime.thread import BenchThread
from labd.bench.session import Session, within
from labd.bench.session_states import State
from labd.core import events
from labd.core.errors import Closing, Failed, InputError, LabdError, Refused, Replaced, StoreError, Tripped
from labd.store.rows import Entry

MAX_AT_ONCE = 32
FOR_RUNS_ONLY = ("ask", "await_result")
_KEY = {"type": "string", "description": "new for each action you mean; the same key again returns the first outcome"}


class Value(BaseModel):
    value: float
    unit: str


class Outcome(BaseModel):
    """The outcome of an action that was completed."""

    action: str
    message: str
    results: dict[str, Value]
    started: float
    ended: float | None


class ManualActions:
    """Manual actions share one lease, which ends in the safe state `waits.lease` after the last of them began."""

    def __init__(self, thread: BenchThread, bench: Bench) -> None:
        self._thread, self._bench = thread, bench
        self._under_way: dict[str, asyncio.Task[Entry | LabdError]] = {}
        self._leasing = asyncio.Lock()

    def tools(self) -> list[Tool]:
        """The same tools as a run's model has, each with an idempotency `key` as a further argument."""
        found = [tool(kind, Rules(self._bench.lab, {})) for kind in self._kinds()]
        for each in found:
            each.parameters["properties"]["key"] = _KEY
            if "pump" in vocabulary()[each.name].roles():
                each.parameters["required"].append("key")
        return found

    def _kinds(self) -> list[str]:
        return [kind for kind in usable(self._bench.lab) if kind not in FOR_RUNS_ONLY]

    async def call(self, actor: str, kind: str, arguments: dict[str, Any], *, by_person: bool) -> Outcome:
        """`act` for the API and MCP, with `key` among the arguments. Raises Refused or Failed unless it was done."""
        arguments = dict(arguments)
        if not isinstance(key := arguments.pop("key", None), str | None):
            raise InputError("a `key` is text")
        entry = await self.act(actor, kind, arguments, key, by_person=by_person)
        if entry.status != "done":
            said = f"{entry.kind} {entry.status}: {entry.message}"
            raise Refused("gate", said) if entry.status == "refused" else Failed(said)
        results = {
            name: Value(value=value, unit=unit)
            for name, (value, unit) in entry.results.items()
            if isinstance(value, float | int)
        }
        return Outcome(action=kind, message=entry.message, results=results, started=entry.started, ended=entry.ended)

    async def act(self, actor: str, kind: str, arguments: Any, key: str | None = None, *, by_person: bool) -> Entry:
        """Do one action through the gate, and return its journal entry. The same `key` returns the first entry.

        Only a person may use a run's instruments, and only while that run is paused.
        """
        kinds = {*self._kinds(), *(["set"] if by_person else [])}  # for a person it also reaches heaters and stirrers
        action = parse_call(kind, arguments, self._bench.lab, sorted(kinds), by_person=by_person)
        return await self._thread.call(lambda: self.perform(action, actor, key, by_person=by_person), "by hand")

    async def perform(self, action: Action, actor: str, key: str | None, *, by_person: bool) -> Entry:
        """Call it on the bench's loop."""
        bench = self._bench
        if key is None and any(role == "pump" for role, _ in action.commanded()):
            raise InputError("a dose needs a `key` of your choice, so that sending it again cannot dose twice")
        if key is not None and not (0 < len(key) <= 100 and key.isprintable()):
            raise InputError("a `key` has 1 to 100 printable characters")
        name = f"{bench.name}/outside/{key or secrets.token_hex(8)}"
        if name not in self._under_way:
            busy = len(self._under_way) >= MAX_AT_ONCE and not action.makes_safe
            # A task of its own, so that a client that disconnects leaves nothing half done.
            keyed = bool(key) and not action.makes_safe  # that is harmless to repeat, and must not wait for the disk
            self._under_way[name] = bench.background.spawn(self._outcome(action, actor, name, by_person, keyed, busy))
            self._under_way[name].add_done_callback(lambda _: self._under_way.pop(name))
        await asyncio.wait([doing := self._under_way[name]])
        if doing.cancelled():
            raise Closing("labd is shutting down, and has cut this action short")
        outcome = doing.result()
        if isinstance(outcome, LabdError):
            raise outcome
        if (outcome.kind, outcome.arguments) != (action.kind, action.arguments()):
            raise InputError(f"the key {key!r} was already used for another action; choose a new one")
        if code := outcome.progress.get("error"):
            message = outcome.message
            raise {Tripped.code: Tripped(message), Refused.code: Refused("gate", message)}.get(code, Failed(message))
        return outcome

    async def _outcome(
        self, action: Action, actor: str, name: str, by_person: bool, keyed: bool, busy: bool
    ) -> Entry | LabdError:
        """Never raises: whatever is wrong with one caller's action is that caller's error."""
        bench = self._bench
        try:
            if keyed and (known := await bench.recorder.current(bench.store.journal, name)):
                return await self._close_interrupted(known) if known.status == "open" else known
        except StoreError as error:
            return error
        try:
            if busy:
                raise Refused("busy", f"{MAX_AT_ONCE} actions are already under way")
            return await self._perform_in(await self._session_for(action, by_person), action, actor, name)
        except LabdError as error:
            refusal = error
        except Exception as error:
            structlog.get_logger().exception("action failed", action=name)
            refusal = Failed(f"labd failed internally on this action: {error!r}")
        if isinstance(refusal, Refused):
            bench.recorder.emit(events.Refused(str(refusal), actor=actor, rule=refusal.rule, action=name))
        if (keyed or isinstance(refusal, Replaced)) and not isinstance(refusal, StoreError | Closing):
            entry = await self._keep_first_answer(action, actor, name, refusal)
            return entry if entry and isinstance(refusal, Replaced) else refusal
        return refusal

    async def _keep_first_answer(self, action: Action, actor: str, name: str, error: LabdError) -> Entry | None:
        """An action that was turned away before it reached the journal must not be done when its key comes again."""
        bench, now = self._bench, self._bench.now()
        with suppress(StoreError):
            if (entry := await bench.recorder.current(bench.store.journal, name)) is None:
                entry = Entry(name, bench.name, None, None, None, action.kind, action.arguments(), actor, now)
                entry.status, entry.message, entry.ended = "refused", str(error), now
            if not isinstance(error, Replaced):
                entry.progress = {"error": error.code}
            bench.recorder.save(bench.store.journal, name, entry)
            await bench.recorder.sync()
            return entry
        return None

    async def _perform_in(self, session: Session, action: Action, actor: str, name: str) -> Entry:
        bench, frame = self._bench, Frame(self._bench, session, Variables(), actor, manual=True)
        interlocks = {} if action.makes_safe else bench.lab.interlocks
        failing = {key: each for key, each in interlocks.items() if each.then == "fail"}
        commanded = action.commanded()

        def taken(output: str, writer: str) -> None:
            if within(writer, name):
                session.miss(instrument := output.partition(".")[0], f"{actor} used {instrument} during a pause")

        session.on_taken.append(taken)
        try:
            # Off, or a new setpoint, also ends a loop that has yet to come to that output.
            outputs = [] if action.makes_safe else [output_of(instrument, role) for role, instrument in commanded]
            with session.at_work(), session.interruptible(), session.yielding(name, outputs):
                async with bench.interlocks.guarding(session, failing, frame.scope(), name):
                    entry = await frame.perform(action, name)
                if not session.run:
                    await bench.outputs.put_back(session)
        finally:
            session.on_taken.remove(taken)
            self._release_if_idle(session)
        for pump in (instrument for role, instrument in commanded if role == "pump" and entry.status != "refused"):
            session.miss(pump, f"{actor} used {pump} during a pause")
        return entry

    async def _close_interrupted(self, entry: Entry) -> Entry:
        """Close an action that a restart interrupted. It is not continued, since nobody waits for it any more."""
        bench = self._bench
        await bench.dosing.finish()
        await bench.recorder.sync()
        transfers = await bench.recorder.read(lambda: bench.store.transfers.of_action(entry))
        moved = Bounds(
            sum(each.liquid for each in transfers), sum(each.liquid + each.maybe_liquid for each in transfers)
        )
        entry.status, entry.ended = "stopped", bench.now()
        entry.message = "labd was restarted before this ended" + (f"; delivered so far: {moved}" if moved.high else "")
        bench.recorder.save(bench.store.journal, entry.id, entry)
        return entry

    async def _session_for(self, action: Action, by_person: bool) -> Session:
        """It is for the caller to use the session before its next await, or the lease may be released."""
        bench, claims = self._bench, action.claims(self._bench.lab)
        if action.starts_something() and not by_person:
            bench.needs.refuse_if_blocking(claims)
        async with self._leasing:
            lease = await self._lease() if not self._run_using(claims) else None
        if session := self._run_using(claims):
            if not (by_person and events.PAUSE in session.holds and session.attended):
                hint = "; pause it first" if by_person else ""
                raise Refused("owner", f"run {session.run} is using {', '.join(sorted(claims & session.claims))}{hint}")
            if session.state is not State.ACTIVE and not action.makes_safe:
                raise Refused("held", f"run {session.run} waited so long that the bench was made safe; resume it first")
            bench.sessions.extend(session, claims)
            return session
        if lease is None:  # the run has ended meanwhile
            return await self._session_for(action, by_person)
        bench.sessions.extend(lease, claims)
        lease.waiting_since = bench.now()
        return lease

    def _run_using(self, claims: frozenset[str]) -> Session | None:
        return next(
            (owner for name in sorted(claims) if (owner := self._bench.sessions.owner(name)) and owner.run), None
        )

    async def _lease(self) -> Session:
        bench = self._bench
        if lease := next((each for each in bench.sessions.values() if not each.run and not each.over), None):
            return lease
        while any(not each.run for each in bench.sessions.values()):  # the last one is still going safe
            await bench.beat.wait()
        # A pump's `total` limit counts per session name, so for manual actions it counts per day (UTC).
        today = f"outside-{datetime.fromtimestamp(bench.now(), UTC):%Y-%m-%d}"
        return await bench.sessions.open(today, None, frozenset(), LiveScope(bench.channels, no_variables), {}, {})

    def _release_if_idle(self, lease: Session) -> None:
        """End a lease that has no output on, so that it does not keep a queued run waiting."""
        if lease.run or lease.over or lease.working > 0 or self._bench.closing:
            return
        if lease.turned or self._bench.outputs.interrupted_by_safe_state(lease):
            return
        self._bench.sessions.leave_holds(lease)
        self._bench.sessions.released(lease)
