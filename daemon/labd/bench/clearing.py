"""`labd clear`: a person has looked at something, names it, and nothing else is touched. It sends no command."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from labd.bench.liquid.dosing import Dosing
from labd.bench.liquid.inventory import Inventory
from labd.bench.needs import Needs
from labd.bench.sessions import Sessions
from labd.bench.trips import Trips
from labd.core import events
from labd.core.errors import InputError, NotFound, Refused
from labd.store.rows import Transfer


@dataclass(frozen=True)
class _Matter:
    """One thing that waits for a person."""

    id: str
    names: tuple[str, ...]  # what else a person may call it
    owner: str  # the matters of one run or lease are one incident
    text: str
    clear: Callable[[], list[str]]
    dose: Transfer | None = None


@dataclass
class Clearing:
    _trips: Trips
    _needs: Needs
    _inventory: Inventory
    _dosing: Dosing
    _sessions: Sessions

    def clear(self, actor: str, which: str | None, delivered: float | None, *, everything: bool) -> list[str]:
        """`which` is an id, a pump, a vessel or a run. Without it, only one incident may be waiting."""
        matters = list(self._matters(actor, which, delivered))
        chosen = self._named(matters, which) if which else matters
        if delivered is not None:
            chosen = [each for each in chosen if each.dose]
            if len(chosen) != 1:
                raise InputError("several doses are uncertain; name the pump" if chosen else "no dose is uncertain")
        elif not (which or everything) and self._trips.current:  # and what came of it, but no earlier run's leavings
            earlier = {need.run or need.id for need in self._needs.open}
            chosen = [each for each in chosen if each.owner not in earlier]
        elif not (which or everything) and len({each.owner for each in chosen}) > 1:
            listed = "".join(f"\n  {each.names[0]}: {each.text}" for each in chosen)
            raise InputError(f"several things wait for a person, so name one, or add --all:{listed}")
        notes = [note for each in chosen for note in each.clear()]
        pumps = {each.dose.pump for each in chosen if each.dose}
        for session in self._sessions.values():
            if pumps & session.claims or not (which or delivered is not None):
                session.release(actor, lambda hold: False)  # if no labd is running, its outage counts from now
        return notes

    @staticmethod
    def _named(matters: list[_Matter], which: str) -> list[_Matter]:
        if found := [each for each in matters if which == each.id or which in each.names]:
            return found
        if which.isidentifier():
            raise NotFound("pump, vessel or run to clear", which, {name for each in matters for name in each.names})
        now = "; ".join(each.text for each in matters) or "nothing"
        raise Refused("changed", f"{which[:80]} has been dealt with, or more has happened since. Now waiting: {now}")

    def _matters(self, actor: str, which: str | None, delivered: float | None) -> Iterator[_Matter]:
        for dose in self._inventory.uncertain():
            settle = partial(self._dosing.settle, actor, dose, delivered)
            yield _Matter(dose.id, (dose.pump, dose.owner), dose.owner, self._dosing.describe(dose), settle, dose)
        if trip := self._trips.current:
            text = "; ".join([trip.reason, *trip.later.values()])
            yield _Matter(trip.id, ("trip",), "", text, partial(self._trips.clear, actor))
        for need in self._needs.open:
            names = (*need.names, *filter(None, [need.run]))
            yield _Matter(
                need.id,
                names,
                need.run or need.id,
                need.message,
                partial(self._needs.clear, need, actor, [which] if which in need.names else need.names),
            )
        for session in self._sessions.values():
            for hold in session.holds.values():
                if hold.releasable and hold.key != events.PAUSE:
                    lift = partial(session.release, actor, hold.__eq__)
                    yield _Matter(hold.id, (session.owner,), session.owner, hold.reason, lift)
