"""A run's outcome in three lines: how it ended, what it found, and what a person has to know about the bench."""

from collections.abc import Mapping

from labd.core.text import figure, span
from labd.records.setting import DURING, during
from labd.records.summary import best_trial
from labd.store.rows import Run, Trial
from labd.store.store import Store

SHOWN = 6  # values in one phrase; the trials have the rest
MISHAPS = {"trip": "trip", "hold": "hold", "refused": "refusal", "link_lost": "lost link", "fallback": "fallback"}


def three_lines(store: Store, run: Run) -> list[str]:
    """Plain text with no line breaks in it. It holds names and reasons as they were typed."""
    trials = store.trials.all("run = ?", run.id, order="number")
    lines = (_ending(run), _finding(store, run, trials), _bench(store, run))
    return [" ".join(line.split()).removesuffix(".") + "." for line in lines]


def symbol(unit: str) -> str:
    return unit.replace("degC", "°C")


def amount(value: float | str, unit: str = "") -> str:
    return value if isinstance(value, str) else f"{figure(value)} {symbol(unit)}".strip()


def volume(low: float, high: float) -> str:
    """What is not known exactly stays a range."""
    return f"{figure(low)} mL" if figure(low) == figure(high) else f"{figure(low)} to {figure(high)} mL"


def amounts(values: Mapping[str, float | str], units: Mapping[str, str]) -> str:
    shown = [f"{name} {amount(value, units.get(name, ''))}" for name, value in values.items()]
    return ", ".join(shown[:SHOWN]) + (f" and {len(shown) - SHOWN} more" if len(shown) > SHOWN else "")


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def _ending(run: Run) -> str:
    who = f"{'Simulated run' if run.simulated else 'Run'} {run.id} ({run.name})"
    reason = f": {run.reason}" if run.reason else ""
    if not run.status.ended:
        return f"{who} has not ended, and is {run.status.replace('waiting_', 'waiting for ')}{reason}"
    when = f"after {span(run.ended - run.started)}" if run.started and run.ended else "before it began"
    return f"{who} {'was ' if run.status == 'aborted' else ''}{run.status} {when}{reason}"


def _finding(store: Store, run: Run, trials: list[Trial]) -> str:
    units, goal = run.details["units"], run.details["goal"]
    if run.kind == "task":
        entries = store.journal.each("run = ? AND status = 'done' AND results != '{}'", run.id)
        results = {name: amount(*result) for entry in entries for name, result in entry.results.items()}
        done = counted(store.journal.count("run = ? AND status = 'done'", run.id), "action")
        return f"{done} carried out" + (f", with {amounts(results, {})}" if results else "")
    tally = {status: sum(trial.status == status for trial in trials) for status in ("done", "failed", "pending")}
    rest = "".join(f"; {counted(tally[each], 'trial')} {each}" for each in ("failed", "pending") if tally[each])
    if (best := best_trial(run, trials)) is None:
        unmet = "; no trial met what the goal requires" if tally["done"] else ""
        return f"No result{'' if run.status.ended else ' yet'}{unmet}{rest}"
    at = f" at {amounts(best.parameters, units)}" if best.parameters else ""
    if goal:
        result = amounts({goal["result"]: best.results[goal["result"]]}, units)
        target = "" if goal["target"] is None else f"; the target is {amount(goal['target'], units[goal['result']])}"
        return f"Best of {counted(len(trials), 'trial')}: {result}{at} (trial {best.number}){target}{rest}"
    gave = amounts(best.results, units)
    if len(trials) == 1:
        return f"Result: {gave}{at}" if gave else f"The procedure ran to its end{at}; it records no result"
    return f"{tally['done']} of {len(trials)} trials done" + (f"; the last gave {gave}{at}" if gave else "") + rest


def _bench(store: Store, run: Run) -> str:
    if unconfirmed := run.details.get("unconfirmed"):
        state = f"CHECK THE BENCH: {', '.join(unconfirmed)} did not confirm the safe state"
    elif not run.started:
        return "It has not touched the bench"
    else:
        state = (
            "Its instruments were left in the safe state" if run.status.ended else "Its instruments are still in use"
        )
    doubtful = store.transfers.count("bench = ? AND owner = ? AND status = 'uncertain'", run.bench, run.id)
    if doubtful:
        state += f"; {counted(doubtful, 'uncertain dose')} to settle with `labd clear`"
    tally = dict(store.database.execute(f"SELECT kind, count(*) FROM events WHERE {DURING} GROUP BY 1", during(run)))
    mishaps = [counted(tally[kind], word) for kind, word in MISHAPS.items() if kind in tally]
    return f"{state}; {', '.join(mishaps) + ' on the way' if mishaps else 'no trips, holds or refusals'}"
