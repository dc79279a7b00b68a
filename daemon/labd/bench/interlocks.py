"""An interlock while it is being watched."""

from collections.abc import Callable

from labd.bench.session import Session
from labd.config.interlock import Interlock
from labd.core.errors import InputError
from labd.core.expression import Expression, NoValue, Scope, Unreadable
from labd.core.text import span
from labd.core.units import Quantity


class Watch:
    """`fire` gets the reason at every check for which the interlock stands; a hold needs a `session` instead."""

    def __init__(
        self,
        name: str,
        interlock: Interlock,
        scope: Scope,
        grace: float,
        fire: Callable[[str], None] | None = None,
        session: Session | None = None,
        place: str = "",
    ) -> None:
        self.name, self.interlock = name, interlock
        self.key = f"interlock/{place}/{name}"
        self.blind: str | None = None  # why the condition cannot be told at present
        self._scope, self._grace, self._fire, self._session = scope, grace, fire, session
        self._true_since: float | None = None
        self._blind_since = 0.0

    def check(self, now: float) -> None:
        reason = self._reason(now)
        if self._fire:
            if reason:
                self._fire(reason)
        elif self._session:
            until = self.interlock.until
            if reason:
                remedy = (
                    f"It goes on by itself when {until}." if until else "Look at the bench, then run `labd resume`."
                )
                self._session.hold(self.key, reason, remedy, by_person=until is None)
            elif until and self.key in self._session.holds and not self.blind and self._holds(until):
                self._session.lift(self.key)

    def _reason(self, now: float) -> str | None:
        try:
            true = self.interlock.when.truth(self._scope).holds
        except (Unreadable, InputError) as error:  # the second from a variable's value, which no check could foresee
            # A gap in the readings neither counts as true nor restarts the `for` time; a long one fires.
            if not self.blind:
                self._blind_since = now
            self.blind = str(error)
            late = now - self._blind_since >= self._grace
            return f"interlock {self.name} has been blind for {span(self._grace)}: {error}" if late else None
        except NoValue:
            true = False
        self.blind = None
        if not true:
            self._true_since = None
            return None
        self._true_since = now if self._true_since is None else self._true_since
        if now - self._true_since < (self.interlock.lasting or 0):
            return None
        return f"interlock {self.name}: {self.interlock.when}{present_values(self.interlock.when, self._scope)}"

    def _holds(self, condition: Expression) -> bool:
        try:
            return condition.truth(self._scope).holds
        except (NoValue, InputError):
            return False


def present_values(condition: Expression, scope: Scope) -> str:
    """What a condition's channels read, in brackets, for a message."""

    def read(name: str) -> Quantity | str:
        try:
            return scope.channel(name)
        except NoValue:
            return "unreadable"

    values = ", ".join(f"{name} is {read(name)}" for name in sorted(condition.channels))
    return f" ({values})" if values else ""
