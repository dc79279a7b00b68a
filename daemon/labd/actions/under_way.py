"""An action that is under way, as `labd status` shows it and as `labd skip` and `labd extend` reach it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from labd.actions.base import Action
from labd.actions.variables import Variables
from labd.bench.running_action import RunningAction
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import NEEDLESS
from labd.core.errors import InputError, LabdError

Rest = tuple[Sequence[Action], int]  # the list that an action is in, and its number there


class Skipped(LabdError):
    """Its parts are stopped as those of a finished `together` are, so what they have set stays."""

    def __init__(self) -> None:
        super().__init__(NEEDLESS)


@dataclass
class UnderWay:
    action: Action
    act: RunningAction
    rest: Rest
    variables: Variables
    block: Interruptible | None = None
    timer: asyncio.Timeout | None = None

    @property
    def next(self) -> str:
        actions, number = self.rest
        return str(actions[number]) if number < len(actions) else ""

    def describe(self) -> str:
        text, round = self.variables.shown(str(self.action)), self.variables.round
        return f"{text} (round {round:g})" if round else text

    def skip(self) -> None:
        if self.block:
            self.block.interrupt(Skipped())

    def extend(self, seconds: float) -> None:
        if not (getattr(self.action, "duration", None) or self.action.timeout):
            raise InputError(f"`{self.action}` has no `duration` or `timeout` to extend")
        self.act.entry.progress["extra"] = self.act.extra + seconds
        self.act.save()
        if self.timer and not self.timer.expired() and (when := self.timer.when()) is not None:
            self.timer.reschedule(when + seconds)
