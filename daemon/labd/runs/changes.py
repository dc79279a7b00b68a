"""What a person changes in a run that is under way: `labd skip`, `extend` and `amend`. Call on the bench's loop."""

import difflib
from typing import NoReturn

from labd.actions.arguments import LARGEST
from labd.actions.base import Action
from labd.actions.together import Together
from labd.actions.under_way import UnderWay
from labd.bench.bench import Bench
from labd.bench.session import Session
from labd.core import events
from labd.core.errors import InputError, Refused
from labd.core.quantity import Constants
from labd.core.text import span
from labd.experiment.experiment import Experiment
from labd.store.rows import Parameters, Run

LISTS = ("setup", "procedure", "cleanup", "teardown")
MAY_CHANGE = {
    *LISTS,
    "procedures",
    "trials",
    "parameters",
    "constraints",
    "goal",
    "budget",
    "analysis",
    "objective",
    "name",
}


def _under_way(session: Session | None) -> list[UnderWay]:
    """The run's own, the outermost first."""
    doing = session.doing.values() if session else ()
    return [each for each in doing if isinstance(each, UnderWay) and not each.act.manual]


def _has_do(action: Action) -> bool:
    return isinstance(action, Together) and bool(action.do)


def changeable(session: Session | None) -> list[UnderWay]:
    """The waits, ramps and loops under way, the one that is meant by default last.

    What runs in the background of a `do` has to outlast that, and is left out.
    """
    found = [each for each in _under_way(session) if each.action.lasts and each.block]
    behind = tuple(f"{each.act.entry.id}/background/" for each in _under_way(session) if _has_do(each.action))
    found = [each for each in found if not each.act.entry.id.startswith(behind)]
    return sorted(found, key=lambda each: "/background/" not in each.act.entry.id)


def _present(bench: Bench, run: Run, which: str | None) -> tuple[Session, UnderWay]:
    found = changeable(session := bench.sessions.get(run.id))
    if which == "loop":
        found, which = [each for each in found if each.action.kind == "repeat"], None
    found = [each for each in found if which in (None, each.act.entry.id)]
    if which and not found:
        raise Refused("changed", f"{which} is not under way any more")
    if not (session and found):
        raise InputError(f"{run.id} is in no wait, ramp or loop at present")
    return session, found[-1]


def _record(bench: Bench, run: Run, session: Session, actor: str, message: str) -> None:
    bench.recorder.emit(events.Changed(message, run=run.id, actor=actor))
    if run.kind == "campaign":  # its trials are compared with one another
        session.miss(actor, message)
    session.save()


async def skip(bench: Bench, run: Run, actor: str, which: str | None = None) -> str:
    session, present = _present(bench, run, which)
    progress, action = present.act.entry.progress, present.action
    progress["skipped"] = actor
    present.act.save()
    if (duration := getattr(action, "duration", None)) and duration.expression.constant:
        session.delay -= max(duration.of(Constants()) + present.act.extra - progress.get("elapsed", 0.0), 0.0)
    _record(bench, run, session, actor, message := f"{actor} ended `{action}` early")
    present.skip()
    await bench.recorder.sync()
    return message


async def extend(bench: Bench, run: Run, actor: str, seconds: float, which: str | None = None) -> str:
    session, present = _present(bench, run, which)
    if not 0 < seconds <= LARGEST["s"]:
        raise InputError("give a time above zero, and of at most 90 days; `labd skip` ends it sooner")
    present.extend(seconds)
    for each in _under_way(session):  # a loop in the background has to go on for as long
        together, found, number = each.act.entry.id.rpartition("/background/")
        beside = found and "/" not in number and present.act.entry.id.startswith(f"{together}/do/")
        if beside and each.action.lasts and (getattr(each.action, "duration", None) or each.action.timeout):
            each.extend(seconds)
    session.delay += seconds
    _record(bench, run, session, actor, message := f"{actor} gave `{present.action}` {span(seconds)} more")
    await bench.recorder.sync()
    return message


def difference(old: Experiment, new: Experiment) -> str:
    return "\n".join(
        difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), "now", "amended", lineterm="", n=1)
    )


async def amend(
    bench: Bench, run: Run, actor: str, old: Experiment, new: Experiment, forecast: list[float], *, apply: bool
) -> str:
    """Returns the difference. The run goes on with the very objects that it has, so these are changed in place."""
    await bench.recorder.sync()
    trials = await bench.recorder.read(lambda: bench.store.trials.of_run(run.id))
    _check_settings(old, new, [each.parameters for each in trials])
    _check_actions(bench, run, old, new, running=any(each.ended is None for each in trials))
    shown = difference(old, new)
    bench.needs.refuse_if_blocking(more := new.claims - old.claims)
    if not apply or not shown:
        return shown
    if session := bench.sessions.get(run.id):  # it keeps all that it had, and so makes that safe at its end
        bench.sessions.extend(session, more)
        bench.inventory.start_counting(run.id, [name for name in bench.lab.having("pump") if name in more])
        session.save()
    run.details.claims = sorted(new.claims)
    for key in LISTS:
        getattr(old.file, key)[:] = getattr(new.file, key)
    old.file = new.file.model_copy(update={key: getattr(old.file, key) for key in LISTS})
    vars(old).update(
        {key: getattr(new, key) for key in ("text", "trials", "claims", "reads", "units", "goal", "stocks", "space")}
    )
    run.experiment, run.details.forecast = new.text, forecast
    run.details.units, run.details.goal = new.all_units, new.goal
    bench.recorder.save(bench.store.runs, run.id, run)
    bench.recorder.emit(events.Changed(f"{actor} amended the experiment:\n{shown}", run=run.id, actor=actor))
    await bench.recorder.sync()
    return shown


def _check_settings(old: Experiment, new: Experiment, begun: list[Parameters]) -> None:
    def refuse(why: str) -> NoReturn:
        raise InputError(f"{why}; abort the run and submit the file instead")

    before, after = (each.file.model_dump(mode="json", exclude=MAY_CHANGE) for each in (old, new))
    if changed := [key for key in before if before[key] != after[key]]:
        refuse(f"`{changed[0]}` cannot be amended")
    if old.file.shared or (old.kind, old.decider) != (new.kind, new.decider):
        refuse("neither a shared campaign nor the kind of a run can be amended")
    if old.file.parameters.keys() != new.file.parameters.keys() or not old.all_units.items() <= new.all_units.items():
        refuse("every parameter and result has to stay, in its unit")
    if old.design and (old.trials, old.design) != (new.trials, new.design):
        refuse("a design's trials have to stay as they are")
    if old.trials[: len(begun)] != new.trials[: len(begun)]:
        refuse("the trials that have begun have to stay as they are")
    for name, parameter in new.file.parameters.items():
        if parameter.choices and (gone := {str(each[name]) for each in begun} - set(parameter.choices)):
            refuse(f"{min(gone)} has been tried, so it has to stay among the choices of {name}")
    if new.goal and begun and (lacking := [name for name in new.goal.results if name not in old.units]):
        refuse(f"the trials so far have no {lacking[0]}")
    if begun and str(old.file.goal and old.file.goal.require) != str(new.file.goal and new.file.goal.require):
        refuse("the trials so far were judged by the goal's `require`")


def _check_actions(bench: Bench, run: Run, old: Experiment, new: Experiment, *, running: bool) -> None:
    """A restart finds an action by its place, so all that has begun in this trial has to stay where it is."""

    def spelt(actions: list[Action]) -> list[object]:
        return [(each.kind, each.arguments()) for top in actions for each in top.walk()]

    present = {id(each.rest[0]): each.rest[1] for each in _under_way(bench.sessions.get(run.id))}
    at = next((key for key in LISTS if id(getattr(old.file, key)) in present), None)
    if (
        run.started
        and at is None
        and running
        and any(spelt(getattr(old.file, key)) != spelt(getattr(new.file, key)) for key in LISTS)
    ):
        raise Refused("changed", "the run is between two actions; try again in a moment")
    before, after = (each.file.model_dump(mode="json", include=MAY_CHANGE) for each in (old, new))
    if run.started and old.kind == "task" and before["procedures"] != after["procedures"]:
        raise InputError("a task's `procedures` cannot be amended, since its model may have called one already")
    if at == "teardown" and any(before[key] != after[key] for key in MAY_CHANGE - {"teardown", "procedures"}):
        raise InputError("the trials are over; only the rest of the `teardown` can be amended")
    for key in LISTS if run.started else ():
        was, now = getattr(old.file, key), getattr(new.file, key)
        begun = present[id(was)] if key == at else None if _is_over(key, at) else 0
        if spelt(was[:begun]) != spelt(now[:begun]):
            part = "has been carried out" if begun is None else f"has begun, up to its action {begun}"
            raise InputError(f"`{key}` {part}; only what comes later can be amended")


def _is_over(key: str, at: str | None) -> bool:
    return key == "setup" or (key, at) == ("procedure", "cleanup")
