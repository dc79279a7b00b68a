"""What the supervisor checks at every beat for an interlock, and for a condition that an action relies on."""

from collections.abc import Callable
from dataclasses import dataclass

from labd.bench.channels import LiveScope
from labd.bench.session import RESUME_ADVICE, Session, within
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.expression import Expression, NoValue, Scope, Unreadable
from labd.core.text import span
from labd.core.units import Quantity


@dataclass(eq=False)
class Watch:
    """One interlock. While it is true, each check calls `_fire` with the reason; without `_fire` it holds the run."""

    name: str
    interlock: Interlock
    _scope: LiveScope
    _lifting: LiveScope  # for `until`, whose trends are those of the hold
    _grace: float
    _fire: Callable[[str], None] | None
    _session: Session | None
    key: str  # of its hold
    blind: str | None = None  # why the condition cannot be evaluated at present
    _doubtful: bool = False  # one reading says that it is true, and no second has yet
    _true_since: float | None = None
    _blind_since: float = 0.0

    def stops(self, action: str | None) -> bool:
        """Whether nothing may start until more is known."""
        return bool(self.blind) or self._doubtful

    def check(self, now: float) -> None:
        reason, session, until = self._reason(now), self._session, self.interlock.until
        if self._fire:
            if reason:
                self._fire(reason)
        elif session and reason:
            remedy = f"It goes on by itself when {until}." if until else "Look at the bench, then run `labd resume`."
            session.hold(self.key, reason, remedy, by_person=until is None)
        elif session and until and self.key in session.holds and not self.blind and self._lifts(until):
            session.lift(self.key)

    def forget(self) -> None:
        if self._session:
            self._session.lift(self.key)

    def _reason(self, now: float) -> str | None:
        when, self._doubtful = self.interlock.when, False
        try:
            true = when.truth(self._scope).holds
        except (Unreadable, InputError) as error:  # InputError: a variable has a value that the file check missed
            # A gap in the readings neither counts as true nor restarts the `for` time; a long one fires.
            if not self.blind:
                self._blind_since = now
            self.blind = str(error)
            late = now - self._blind_since >= self._grace
            return f"interlock {self.name} has been blind for {span(self._grace)}: {error}" if late else None
        except NoValue:
            self.blind = self._true_since = None
            return None
        self.blind = None
        if not true:
            if self._true_since is not None and self._scope.agreed(when, False):
                self._true_since = None
            return None
        self._true_since = now if self._true_since is None else self._true_since
        if now - self._true_since < (self.interlock.lasting or 0):
            return None
        self._doubtful = not self._scope.agreed(when, True)
        return None if self._doubtful else f"interlock {self.name}: {when}{present_values(when, self._scope)}"

    def _lifts(self, until: Expression) -> bool:
        try:
            return bool(self._lifting.verdict(until))
        except (NoValue, InputError):
            return False


@dataclass(eq=False)
class Sight:
    """A condition that an action relies on. While it cannot be read, no part of that action starts.

    After `grace` it holds the run, and after `resume_within` that hold needs a person. With `_fail`, as for an action
    from outside a run, it ends that action instead and leaves all others alone.
    """

    _condition: Expression
    _scope: Scope
    _lab: Lab
    _session: Session
    _action: str
    _fail: Callable[[str], None] | None
    _blind_since: float | None = None

    @property
    def key(self) -> str:
        return f"interlock/{self._action}/({self._condition})"

    def stops(self, action: str | None) -> bool:
        return self._blind_since is not None and action is not None and within(action, self._action)

    def check(self, now: float) -> None:
        try:
            self._condition.truth(self._scope)
        except Unreadable as error:
            self._blind(now, f"labd cannot tell whether a condition is met: {error}")
            return
        except (NoValue, InputError):  # the action itself deals with these
            pass
        self._blind_since = None
        self._session.lift(self.key)

    def _blind(self, now: float, reason: str) -> None:
        self._blind_since = now if self._blind_since is None else self._blind_since
        if now - self._blind_since < self._lab.grace:
            return
        if self._fail:
            self._fail(reason)
            return
        self._session.hold(self.key, reason, "Check the probe and its cable. The run then goes on.", by_person=False)
        if now - self._blind_since > self._lab.resume_within:
            self._session.hold("blind", f"for {span(now - self._blind_since)}, {reason}", RESUME_ADVICE)

    def forget(self) -> None:
        self._session.lift(self.key)


def present_values(condition: Expression, scope: Scope) -> str:
    """What a condition's channels read, in brackets, for a message."""

    def read(name: str) -> Quantity | str:
        try:
            return scope.channel(name)
        except (NoValue, InputError):
            return "unreadable"

    values = ", ".join(f"{name} is {read(name)}" for name in sorted(condition.channels))
    return f" ({values})" if values else ""
