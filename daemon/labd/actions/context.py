"""Carrying out one action exactly once, however often it is asked for."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import structlog

from labd.actions.base import Action
from labd.actions.basis import conditions_now
from labd.actions.under_way import Rest, Skipped, UnderWay
from labd.actions.variables import Variables
from labd.bench.bench import Bench
from labd.bench.channels import BrokenTrend, LiveScope
from labd.bench.gate import Rules
from labd.bench.running_action import Outcome, RunningAction
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import Session
from labd.bench.watches import present_values
from labd.core import events
from labd.core.errors import Closing, Failed, InputError, Refused, Replaced, Tripped
from labd.core.expression import Expression, NoValue, Scope, Unreadable
from labd.core.text import span
from labd.core.units import Quantity, unit
from labd.store.rows import Entry, Results, Value

GOES_ON = ("done", "replaced")  # the statuses of an action after which its procedure goes on


def failure(entry: Entry) -> Failed:
    """An action that holds others passes on the message of the one that failed."""
    holds_others = bool(entry.arguments.keys() & {"do", "else", "background", "procedure"})
    return Failed(entry.message if holds_others else f"{entry.kind} {entry.status}: {entry.message}")


@dataclass(frozen=True)
class Frame:
    """On whose behalf actions are carried out, and what their `$names` stand for."""

    bench: Bench
    session: Session
    variables: Variables
    actor: str
    step: int | None = None
    trial: int | None = None
    manual: bool = False
    outer: tuple[Entry, ...] = ()  # the actions that these are parts of

    def scope(self) -> LiveScope:
        """Its trends go on through a hold."""
        return LiveScope(self.bench.channels, self.variables.variable)

    def unbroken_scope(self) -> LiveScope:
        """Its trends begin again after a hold or an outage. An action by hand ignores a pause, and so do its trends."""
        if self.manual:
            return self.scope()
        return LiveScope(self.bench.channels, self.variables.variable, self.session.unbroken_since)

    async def perform_all(self, actions: Sequence[Action], place: str, *, new: bool = False) -> Results:
        """Carry out actions in order, and return their results. Raises Failed at the first that does not succeed.

        Each outcome reaches the disk with the next intent. Once an action is `new` to the journal, so are the rest.
        """
        results: dict[str, tuple[Value, str]] = {}
        for number, action in enumerate(actions, 1):
            key = f"{place}/{number}"
            known = None if new else await self._known(key)
            entry, new = await self._perform(action, key, known, rest=(actions, number)), known is None
            if entry.status not in GOES_ON:
                raise failure(entry)
            results |= entry.results
        return results

    async def perform(self, action: Action, key: str, *, beside: bool = False) -> Entry:
        """`key` is the same on replay: a finished action returns its recorded outcome, and an open one goes on.

        An action that runs `beside` others ends as a whole once one of them takes an output that it has had.
        """
        at_once = self.manual and action.makes_safe  # it is harmless to repeat, and the disk may hang
        entry = await self._perform(action, key, None if at_once else await self._known(key), beside)
        await (self.bench.recorder.try_sync() if action.makes_safe else self.bench.recorder.sync())
        return entry

    def new_entry(self, action: Action, key: str) -> Entry:
        place = (key, self.bench.name, self.session.run, self.step, self.trial)
        return Entry(*place, action.kind, action.arguments(), self.actor, self.bench.now())

    async def _known(self, key: str) -> Entry | None:
        return await self.bench.recorder.current(self.bench.store.journal, key)

    async def _perform(
        self, action: Action, key: str, known: Entry | None, beside: bool = False, rest: Rest = ((), 0)
    ) -> Entry:
        bench = self.bench
        entry = known or self.new_entry(action, key)
        self.variables.adopt(entry.results)
        if entry.status != "open":
            return entry
        act = bench.running_action(self.session, entry, self.manual)
        with (
            self.session.at_work(),
            self._showing(under_way := UnderWay(action, act, rest, self.variables)),
            structlog.contextvars.bound_contextvars(run=entry.run, step=entry.step, action=key),
        ):
            # An open action may be held by an interlock of its own, which has to be watched again first.
            if not (known or self.manual or action.makes_safe):
                await act.ready()
                entry.started = bench.now()
            if not self.session.used:
                self.session.used = True
                self.session.save()
            outcome = await self._outcome(action, Context(self, act, action.name, new=known is None), beside, under_way)
            if known or "skipped" in entry.progress:
                await self._drop_leftovers(entry)
            self.finish(act, *outcome)
        return entry

    def finish(self, act: RunningAction, status: Outcome, message: str) -> None:
        """The outcome and the summaries of its results reach the disk together, so no value counts twice."""
        act.entry.basis.measured = status != "failed" and act.entry.basis.measured
        act.finish(status, message)
        self.variables.note(act.entry)

    @contextmanager
    def _showing(self, under_way: UnderWay) -> Iterator[None]:
        self.session.doing[under_way.act.entry.id] = under_way
        try:
            yield
        finally:
            self.session.doing.pop(under_way.act.entry.id, None)
            for entry in self.outer:  # also if it is stopped, or they would end with an earlier round's values
                entry.results |= under_way.act.entry.results

    async def _drop_leftovers(self, entry: Entry) -> None:
        """An action can end at a restart without going back into its parts, or watching its interlocks again."""
        bench, prefix = self.bench, f"{entry.id}/"
        await bench.recorder.try_sync()
        for part in await bench.recorder.read(lambda: bench.store.journal.still_open(entry.run)):
            if part.id.startswith(prefix):
                self.finish(
                    bench.running_action(self.session, part, self.manual), "stopped", "not continued after a restart"
                )
        for key in [key for key in self.session.holds if key.startswith(f"interlock/{prefix}")]:
            self.session.lift(key)

    async def _outcome(
        self, action: Action, context: "Context", beside: bool, under_way: UnderWay
    ) -> tuple[Outcome, str]:
        try:
            action = action.bound(context.scope, self.bench.lab)
            if "skipped" in context.progress:
                raise Skipped
            with (
                context.act.yielding() if beside and any(action.children()) else nullcontext(),
                Interruptible() as block,
            ):
                under_way.block = block
                return "done", await self._attempt(action, context, under_way)
        except Skipped:
            action.report(context)
            if getattr(action, "until", None):
                context.met(False)
            return "done", f"ended early by {context.progress['skipped']}{context.so_far()}"
        except (Refused, InputError, Failed) as error:
            if self.bench.closing:  # it was cut short by the safe state, and is to be continued
                raise Closing(str(error)) from None
            if isinstance(error, Failed):
                return "failed", f"{error}{context.so_far()}"
            rule = error.rule if isinstance(error, Refused) else "argument"
            refusal = events.Refused(str(error), run=self.session.run, actor=self.actor, rule=rule, action=context.id)
            self.bench.recorder.emit(refusal)
            return "refused", f"{error}{context.so_far()}"
        except NoValue as error:
            return "failed", f"{error}{context.so_far()}"
        except Replaced as error:
            return "replaced", str(error)
        except (Tripped, asyncio.CancelledError) as error:
            if not self.bench.closing:  # at a shutdown it stays open, to be continued
                self.finish(context.act, "stopped", f"{str(error) or 'interrupted'}{context.so_far()}")
            raise

    async def _attempt(self, action: Action, context: "Context", under_way: UnderWay) -> str:
        bench, act = self.bench, context.act
        act.entry.basis.measured = action.observes(bench.lab) if self.trial is None else None
        act.save()
        act.announce()
        if action.makes_safe:
            return await action.perform(context)
        await bench.recorder.sync()
        limit = action.time_limit(context.scope, bench.lab)
        guards, conditions = action.guards(bench.lab), action.conditions(bench.lab)
        left = None if limit is None else act.entry.started + limit + act.extra - bench.now()
        try:
            if left is not None and left <= 0:
                raise TimeoutError
            async with (
                asyncio.timeout(left) as under_way.timer,
                bench.interlocks.guarding(
                    self.session, guards, context.scope, context.id, conditions, manual=self.manual
                ),
            ):
                if not any(action.children()):  # after a restart, a part has to get at the interlock that holds it
                    await act.ready()
                return await action.perform(context)
        except TimeoutError:
            awaited = "".join(f" waiting for {each}{present_values(each, context.scope)}" for each in conditions[:1])
            raise Failed(f"timed out after {span((limit or 0) + act.extra)}{context.awaited or awaited}") from None


class Context:
    """What an action has to work with."""

    def __init__(self, frame: Frame, act: RunningAction, name: str | None, *, new: bool = False) -> None:
        self.frame, self.act, self._name, self._new = frame, act, name, new
        self.bench, self.session, self.lab = frame.bench, frame.session, frame.bench.lab
        self.id = act.entry.id
        self.scope = frame.unbroken_scope()
        self.aftermath = ""  # added to the message if it does not reach its end
        self.awaited = ""  # added to the message if the action times out

    @property
    def inner(self) -> Frame:
        """For the actions that are parts of this one."""
        return replace(self.frame, outer=(*self.frame.outer, self.act.entry))

    def with_(self, variables: Variables) -> "Context":
        """For a condition that uses a loop's own names. Its trends are those of the whole action."""
        inner = copy(self)
        inner.scope = copy(self.scope)
        inner.scope.variable = variables.variable
        return inner

    @property
    def rules(self) -> Rules:
        return Rules(self.lab, self.session.limits)

    @property
    def progress(self) -> dict[str, Any]:
        """JSON that outlasts a restart, as of the last `act.save()` that reached the disk."""
        return self.act.entry.progress

    async def remember(self, **progress: Any) -> None:
        """Put progress on the disk before going on."""
        self.progress.update(progress)
        self.act.save()
        await self.bench.recorder.sync()

    def result(
        self, value: Quantity | str | None, part: str = "", error: float | None = None, called: str = ""
    ) -> None:
        """Add a row to the table of results. If the action has a name, later ones can use `$name` or `$name.part`.

        Without one, the row is `called` this, or else after the kind of action. None withdraws an earlier value.
        """
        entry, name = self.act.entry, ".".join(filter(None, (self._name or called or self.act.entry.kind, part)))
        number, text = (value.value, value.unit.text) if isinstance(value, Quantity) else (value, "")
        entry.given[name] = (number, text, error)
        if self.frame.trial is None:  # a trial's conditions are its parameters
            entry.basis.conditions = conditions_now(self.bench, self.session, self.frame.variables.local)
        if self._name:
            entry.results[name] = (number, text)
            self.frame.variables.adopt({name: (number, text)})

    def met(self, met: bool) -> None:
        """Say whether its `until` is what ended it. If not, it has only done what it was told."""
        self.act.entry.basis.measured = met and self.act.entry.basis.measured
        self.result(Quantity(float(met), unit("")), "met")

    def adopt(self, results: Results) -> None:
        """Make results that were found elsewhere this action's own."""
        self.act.entry.results.update(results)
        self.frame.variables.adopt(results)

    def holds(self, condition: Expression, scope: Scope | None = None) -> bool | None:
        """What the latest readings say, one of which may be a stray. None while it cannot be told."""
        try:
            return condition.truth(scope or self.scope).holds
        except NoValue:
            return None

    def verdict(self, condition: Expression, scope: LiveScope | None = None) -> bool | None:
        """What two readings in a row say, the later one taken during this action. None if it cannot be told."""
        try:
            return (scope or self.scope).verdict(condition, (scope or self.scope).made)
        except NoValue:
            return None

    async def decide(self, condition: Expression, *, afresh: bool = True) -> bool:
        """Wait for a new reading, and until two in a row agree.

        A trend whose window has never been full is not met. One that a hold or an outage has emptied is waited for.
        Without `afresh` neither that nor a new reading is, for a loop that has to keep its liquid at a value.
        """
        after = self.bench.now() if afresh else -math.inf
        while True:
            try:
                if (met := self.scope.verdict(condition, after)) is not None:
                    return met
            except Unreadable:
                pass
            except BrokenTrend:
                if not afresh:
                    return False
            except NoValue:
                return False
            await self.act.tick()

    async def perform_all(self, actions: Sequence[Action], place: str, variables: Variables | None = None) -> None:
        """Carry out actions that are part of this one. `place` tells them from its other parts."""
        frame = replace(self.inner, variables=variables or self.frame.variables)
        with self.act.waiting():  # the parts say whether anything is at work
            self.adopt(await frame.perform_all(actions, f"{self.id}/{place}", new=self._new))

    def so_far(self) -> str:
        moved = self.bench.inventory.liquid(self.session.owner, self.id)
        return f"; delivered so far: {moved}" if moved.high else self.aftermath
