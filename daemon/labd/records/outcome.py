"""A run's outcome in three lines: how it ended, what it found, and what a person has to know about the bench."""

from collections import Counter
from collections.abc import Mapping

from labd.core.events import KINDS
from labd.core.secrets import scrub
from labd.core.text import clip, counted, figure, span
from labd.records.findings import main_results, replicates
from labd.records.summary import best_trial
from labd.store.rows import Run, Trial
from labd.store.store import Store

SHOWN = 6  # the most values that one phrase lists


def three_lines(store: Store, run: Run) -> list[str]:
    """Three lines of plain text. Names and reasons in them are as the user typed them, so escape them in HTML."""
    summary = _summary(store, run) if run.kind == "task" else ""
    reason = run.reason.replace(f": {summary}", "", 1) if summary else run.reason  # the second line has it
    trials = store.trials.of_run(run.id)
    finding = _of_task(store, run, summary) if run.kind == "task" else _of_trials(run, trials)
    lines = (_ending(run, reason), finding, _bench(store, run))
    return [" ".join(line.split()).removesuffix(".") + "." for line in lines]


def _summary(store: Store, run: Run) -> str:
    """What the model said when it called `finish`, if it did."""
    calls = (call for step in store.steps.newest(run.id, 1) for call in step.calls)
    said = (call["arguments"]["summary"] for call in calls if (call["name"], call["status"]) == ("finish", "done"))
    return scrub(clip(next(said, ""), 2000))


def named(run: Run) -> str:
    return f"simulated run {run.id}" if run.simulated else f"run {run.id}"


def symbol(unit: str) -> str:
    return unit.replace("degC", "°C")


def amount(value: float | str, unit: str = "") -> str:
    return value if isinstance(value, str) else f"{figure(value)} {symbol(unit)}".strip()


def volume(low: float, high: float) -> str:
    """A volume, or a range if its bounds differ."""
    return f"{figure(low)} mL" if figure(low) == figure(high) else f"{figure(low)} to {figure(high)} mL"


def amounts(values: Mapping[str, float | str], units: Mapping[str, str]) -> str:
    shown = [f"{name} {amount(value, units.get(name, ''))}" for name, value in values.items()]
    return ", ".join(shown[:SHOWN]) + (f" and {len(shown) - SHOWN} more" if len(shown) > SHOWN else "")


def _ending(run: Run, why: str) -> str:
    who = f"{named(run).capitalize()} ({run.name})"
    reason = f": {why}" if why else ""
    if not run.status.ended:
        return f"{who} has not ended, and is {run.status.replace('waiting_', 'waiting for ')}{reason}"
    when = f"after {span(run.ended - run.started)}" if run.started and run.ended else "before it began"
    return f"{who} {'was ' if run.status == 'aborted' else ''}{run.status} {when}{reason}"


def _of_task(store: Store, run: Run, summary: str) -> str:
    entries = (each for each in store.journal.results_outside_trials(run.id) if each.status == "done")
    results = {name: amount(*result) for entry in entries for name, result in entry.results.items()}
    done = counted(store.journal.count(run.id, "done"), "action") + " carried out"
    done += f", with {amounts(results, {})}" if results else ""
    return f"{done}; the model's summary: {summary}" if summary else done


def _of_trials(run: Run, trials: list[Trial]) -> str:
    units, goal = run.details.units, run.details.goal
    tally = Counter(trial.status for trial in trials)
    rest = "".join(f"; {counted(tally[each], 'trial')} {each}" for each in ("failed", "pending") if tally[each])
    if (best := best_trial(run, trials)) is None:
        unmet = "; no trial met what the goal requires" if tally["done"] else ""
        return f"No result{'' if run.status.ended else ' yet'}{unmet}{rest}"
    names = main_results(run, [trial for trial in trials if trial.status == "done"])
    gave = amounts({name: best.results[name] for name in names if name in best.results}, units)
    at = f" at {amounts(best.parameters, units)}" if best.parameters else ""
    if goal:
        target = "" if goal.target is None else f"; the target is {amount(goal.target, units[goal.result])}"
        return f"Best of {counted(len(trials), 'trial')}: {gave}{at} (trial {best.number}){target}{rest}"
    if len(trials) == 1:
        return f"Result: {gave}{at}" if gave else f"The procedure ran to its end{at}; it records no result"
    spread = f": {_spread(run, trials, names[0])}" if names else ""
    return f"{tally['done']} of {len(trials)} trials done{spread}{rest}"


def _spread(run: Run, trials: list[Trial], name: str) -> str:
    """One result's mean and scatter if all trials had the same parameters, and otherwise its range."""
    units, done = run.details.units, [each for each in trials if each.status == "done" and name in each.results]
    for each in replicates(run, trials):
        if each.result == name and each.count == len(done):
            scatter = f"SD {each.sd:.2g}" if each.rsd is None else f"RSD {each.rsd:.2g} %"
            return f"mean {name} {amount(each.mean, units[name])}, {scatter} (n = {each.count})"
    low, high = (pick(done, key=lambda trial: trial.results[name]) for pick in (min, max))
    span_of = f"{amount(low.results[name])} to " if low is not high else ""
    at = f", highest at {amounts(high.parameters, units)}" if span_of else ""
    return f"{name} {span_of}{amount(high.results[name], units[name])}{at}"


def _bench(store: Store, run: Run) -> str:
    if unconfirmed := run.details.unconfirmed:
        state = f"CHECK THE BENCH: {', '.join(unconfirmed)} did not confirm the safe state"
    elif not run.started:
        return "It has not touched the bench"
    else:
        state = f"Its instruments {'were left in the safe state' if run.status.ended else 'are still in use'}"
    if doubtful := store.transfers.uncertain(run):
        state += f"; {counted(doubtful, 'uncertain dose')} to settle with `labd clear`"
    tally, words = store.events.tally(run), {kind: each.spec.counted_as for kind, each in KINDS.items()}
    mishaps = [counted(tally[kind], word) for kind, word in words.items() if word and kind in tally]
    return f"{state}; {', '.join(mishaps) + ' during the run' if mishaps else 'no trips, holds or refusals'}"
