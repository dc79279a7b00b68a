"""A run's outcome in three lines: how it ended, what it found, and what a person has to know about the bench."""

from collections import Counter

from labd.core.goal import Goal
from labd.core.secrets import scrub
from labd.core.text import clip, counted, figure, span, with_error
from labd.records.amounts import amount, amounts, symbol
from labd.records.bench_outcome import bench_line
from labd.records.conditions import conditions
from labd.records.effects import SIGNIFICANCE, effects, lack_of_fit_text
from labd.records.findings import best_trial, main_results, replicates
from labd.records.results import answers, fitted_errors
from labd.store.rows import OtherTrial, Run, Trial
from labd.store.store import Store


def three_lines(store: Store, run: Run) -> list[str]:
    """Three lines of plain text. Names and reasons in them are as the user typed them, so escape them in HTML."""
    summary = _summary(store, run) if run.kind == "task" else ""
    reason = run.reason.replace(f": {summary}", "", 1) if summary else run.reason  # the second line has it
    trials = store.trials.of_run(run.id)
    finding = _of_task(store, run, summary) if run.kind == "task" else _of_trials(store, run, trials)
    finding += _of_the_warm_start(store, run, trials) + _of_the_design(run, trials)
    finding += "".join(f"; analysis: {each.message}" for each in store.journal.of_analysis(run.id))
    if failure := run.details.model_failure:
        finding = f"THE MODEL NEVER DECIDED, so the optimizer did: {clip(failure, 250).removesuffix('.')}. {finding}"
    lines = (_ending(run, reason), finding, bench_line(store, run, trials))
    return [" ".join(line.split()).removesuffix(".") + "." for line in lines]


def _summary(store: Store, run: Run) -> str:
    """What the model said when it called `finish`, if it did."""
    calls = (call for step in store.steps.newest(run.id, 1) for call in step.calls)
    said = (call["arguments"]["summary"] for call in calls if (call["name"], call["status"]) == ("finish", "done"))
    return scrub(clip(next(said, ""), 2000))


def named(run: Run) -> str:
    return f"simulated run {run.id}" if run.simulated else f"run {run.id}"


def _ending(run: Run, why: str) -> str:
    who = f"{named(run).capitalize()} ({run.name})"
    reason = f": {why}" if why else ""
    if not run.status.ended:
        return f"{who} has not ended, and is {run.status.replace('waiting_', 'waiting for ')}{reason}"
    when = f"after {span(run.ended - run.started)}" if run.started and run.ended else "before it began"
    return f"{who} {'was ' if run.status == 'aborted' else ''}{run.status} {when}{reason}"


def _of_task(store: Store, run: Run, summary: str) -> str:
    entries = (each for each in store.journal.results_outside_trials(run.id) if each.status == "done")
    given = {name: result for entry in entries for name, result in entry.results.items()}
    results = {name: v if isinstance(v, str) else amount(v, of) for name, (v, of) in given.items() if v is not None}
    done = counted(store.journal.count(run.id, "done"), "action") + " carried out"
    done += f", with {amounts(results, {})}" if results else ""
    if found := sorted(answers(run).items(), key=lambda each: not each[1].invented):  # an alert shows only the start
        said = ", ".join(f"{name} {symbol(str(each))}" for name, each in found)
        done = f"Answer{'s' if found[1:] else ''}: {said}; {done}"
    return f"{done}; the model's summary: {summary}" if summary else done


def _of_trials(store: Store, run: Run, trials: list[Trial]) -> str:
    units, goal = run.details.units, run.details.goal
    tally = Counter(trial.status for trial in trials)
    rest = "".join(f"; {counted(tally[each], 'trial')} {each}" for each in ("failed", "pending") if tally[each])
    if astray := [each for each in trials if each.unmet and each.status != "failed"]:
        rest += f"; trial {astray[0].number} did not get its conditions ({astray[0].unmet})"
        rest += f", nor did {counted(len(astray) - 1, 'other')}" if astray[1:] else ""
    if goal and goal.others and (front := goal.front(trials)):
        return f"{_of_the_front(run, goal, front, len(trials))}{rest}"
    if (best := best_trial(run, trials)) is None:
        unmet = (
            "; no trial met what the goal requires"
            if any(goal and goal.value(each) is not None for each in trials)
            else ""
        )
        return f"No result{'' if run.status.ended else ' yet'}{unmet}{rest}"
    names = main_results(run, [trial for trial in trials if trial.status == "done"])
    shown: dict[str, float | str] = {name: best.results[name] for name in names if name in best.results}
    for name, (error, of) in fitted_errors(store, best).items():
        if name in shown and of == units.get(name):
            shown[name] = f"{amount(shown[name])} ± {amount(float(f'{error:.2g}'), of)}"
    gave = amounts(shown, units)
    at = f" at {amounts(best.parameters, units)}" if best.parameters else ""
    if (
        at and (goal or len(trials) == 1) and not best.unmet
    ):  # "at 50 °C" is what was asked for, so say if it was not so
        missed = [each for each in conditions(store, run, best, best.ended or best.started) if not each.met]
        at += "".join(f" [{each.what} {each.requested}: {each.actual}]" for each in missed[:2])
    if goal:
        target = "" if goal.target is None else f"; the target is {amount(goal.target, units[goal.result])}"
        if (
            goal.confirm
            and (
                same := [each for each in trials if each.parameters == best.parameters and goal.value(each) is not None]
            )[1:]
        ):
            mean = sum(each.results[goal.result] for each in same) / len(same)
            target = f"; the mean of its {len(same)} runs is {amount(mean, units[goal.result])}{target}"
        if goal.unconfirmed(trials):
            target += ", and a trial that reached it is not yet confirmed"
        return f"Best of {counted(len(trials), 'trial')}: {gave}{at} (trial {best.number}){target}{rest}"
    if len(trials) == 1:
        return (f"Result: {gave}{at}" if gave else f"The procedure ran to its end{at}; it records no result") + rest
    spread = f": {_spread(run, trials, names[0])}" if names and names[0] in best.results and not best.unmet else ""
    return f"{tally['done']} of {len(trials)} trials done{spread}{rest}"


def _of_the_front(run: Run, goal: Goal, front: list[Trial], count: int) -> str:
    numbers = sorted(each.number for each in front)
    listed = ", ".join(map(str, numbers[:12])) + (" and more" if numbers[12:] else "")
    ranges = []
    for name in goal.results:
        low, high = (pick(each.results[name] for each in front) for pick in (min, max))
        ranges.append(f"{name} {f'{amount(low)} to ' if low < high else ''}{amount(high, run.details.units[name])}")
    which = f"trial{'s' if front[1:] else ''} {listed}"
    return f"Of {counted(count, 'trial')}, no other beats {which} (the Pareto front), with {' and '.join(ranges)}"


def _of_the_warm_start(store: Store, run: Run, trials: list[Trial]) -> str:
    """So that a campaign that was carried on does not seem to have lost its best."""
    if not (goal := run.details.goal):
        return ""
    known: list[Trial | OtherTrial] = [
        *trials,
        *(each for each in store.other_trials.of_run(run.id) if not each.shared),
    ]
    earlier = [each for each in goal.leaders(known) if isinstance(each, OtherTrial)]
    if not earlier:
        return ""
    if goal.others:
        return f"; with its warm start, the front also has {counted(len(earlier), 'earlier trial')}"
    best, units = earlier[0], run.details.units
    gave = amount(best.results[goal.result], units[goal.result])
    where = amounts(best.parameters, units)
    return f"; the earlier trial {clip(best.source, 80)} is still the best, with {gave} at {where}"


def _of_the_design(run: Run, trials: list[Trial]) -> str:
    design = run.details.design
    said = (
        f"; {counted(design.left_out, 'point')} of the design left out for a constraint"
        if design and design.left_out
        else ""
    )
    for name, found in list(effects(run, trials).items())[:1]:
        terms = sorted(found.terms.items(), key=lambda each: -abs(each[1].effect))
        clear = [each for each in terms if each[1].p is None or each[1].p < SIGNIFICANCE]
        listed = ", ".join(
            f"{term} {with_error(float(figure(each.effect)), '', each.error)}" for term, each in clear[:4]
        )
        errors = "" if found.degrees_of_freedom else " (with no errors, for which it takes repeats)"
        said += (
            f"; the largest effects on {name}: {listed}{errors}" if clear else f"; no effect on {name} beats the noise"
        )
        said += f"; {lack_of_fit_text(found)}" if found.lack_of_fit else ""
    return said


def _spread(run: Run, trials: list[Trial], name: str) -> str:
    """One result's mean and scatter if all trials had the same parameters, and otherwise its range."""
    units, done = (
        run.details.units,
        [each for each in trials if each.sound and name in each.results],
    )
    for each in replicates(run, trials):
        if each.result == name and each.count == len(done):
            scatter = f"SD {each.sd:.2g}" if each.rsd is None else f"RSD {each.rsd:.2g} %"
            return f"mean {name} {amount(each.mean, units[name])}, {scatter} (n = {each.count})"
    low, high = (pick(done, key=lambda trial: trial.results[name]) for pick in (min, max))
    span_of = f"{amount(low.results[name])} to " if low is not high else ""
    at = f", highest at {amounts(high.parameters, units)}" if span_of else ""
    return f"{name} {span_of}{amount(high.results[name], units[name])}{at}"
