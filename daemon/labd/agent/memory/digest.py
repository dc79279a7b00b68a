"""Any number of trials in bounded space: the best, the latest, and the regions that were tried or that failed.

It is worked out afresh from the trials, so a late or corrected result needs no special care.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence

from labd.agent.state import Digest, Region, TrialNote
from labd.campaign.campaign import Campaign
from labd.core.goal import Goal
from labd.core.text import clip, quoted, shown
from labd.experiment.parameters import Parameter
from labd.store.rows import UNDER_WAY, OtherTrial, Trial

BEST, FRONT, LATEST, TRIED, FAILED = 3, 20, 8, 9, 6
PARTS = 3  # into which a range is cut


def digest(campaign: Campaign) -> Digest:
    trials, parameters = campaign.trials, campaign.experiment.file.parameters
    columns = [_parts(each, [trial.parameters[name] for trial in trials]) for name, each in parameters.items()]
    cells = defaultdict(list)
    for trial, *cell in zip(trials, *columns, strict=True):
        cells[tuple(cell)].append(trial)

    def notes(chosen: Sequence[Trial]) -> list[TrialNote]:
        return [TrialNote(number=trial.number, text=trial_line(campaign, trial)) for trial in chosen]

    # The + 1 ranks 5 failures of 5 above 1 of 1. Ties go to the earliest, so new failures do not push out old ones.
    with_failures = filter(_failures, cells.values())
    failing = heapq.nlargest(FAILED, with_failures, key=lambda cell: len(_failures(cell)) / (len(cell) + 1))
    busiest = heapq.nlargest(TRIED, (cell for cell in cells.values() if len(cell) > 1), key=len)
    return Digest(
        counts=dict(Counter(trial.status for trial in trials)),
        best=notes(goal.ranked(trials, FRONT if goal.others else BEST)) if (goal := campaign.goal) else [],
        front=len(goal.front(trials)) if goal and goal.others else 0,
        latest=notes(trials[-LATEST:]),
        tried=[region for cell in busiest if (region := _tried(campaign, cell))],
        failed=[_failed(cell) for cell in failing],
        elsewhere=_elsewhere(campaign),
    )


def trial_line(campaign: Campaign, trial: Trial) -> str:
    """Values are in the units that the files declare."""
    reason = f", {clip(trial.reason, 160)}" if trial.reason else ""
    outage = "; disturbed by an outage" if trial.disturbed else ""
    again = f"; a repeat of trial {trial.repeats}" if trial.repeats else ""
    return f"trial {trial.number}{_given(trial)}: {_came_to(campaign, trial)}{reason}{outage}{again}"


def _elsewhere(campaign: Campaign) -> list[str]:
    def line(trial: OtherTrial) -> str:
        source = clip(f"{trial.source} on {trial.bench}" if trial.shared else trial.source, 80)
        return f"{quoted(source)}{_given(trial)}: {_came_to(campaign, trial)}"

    others = campaign.others
    best = campaign.goal.ranked(others, BEST) if campaign.goal else []
    under_way = [each for each in others if each.status in UNDER_WAY][-LATEST:]
    return [f"{len(others)} in all", *map(line, best + under_way)] if others else []


def _given(trial: Trial | OtherTrial) -> str:
    given = ", ".join(f"{name} {shown(value)}" for name, value in trial.parameters.items())
    return f" ({clip(given, 600)})" if given else ""


def _came_to(campaign: Campaign, trial: Trial | OtherTrial) -> str:
    if trial.status != "done":
        return "failed" if trial.status == "failed" else "result awaited"
    goals = campaign.goal.results if campaign.goal else list(trial.results)[:1]
    names = sorted(trial.results, key=lambda name: name not in goals)
    # A dose's `name.volume` and the like are by-products.
    results = ", ".join(f"{name} {shown(trial.results[name])}" for name in names if "." not in name or name in goals)
    return (clip(results, 200) or "done") + ("; misses the requirement" if Goal.missed_by(trial) else "")


def _parts(parameter: Parameter, values: list[float | int | str]) -> Sequence[object]:
    if parameter.choices:
        return values
    return [min(int(parameter.fraction(value) * PARTS), PARTS - 1) for value in values]


def _failures(cell: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in cell if trial.status == "failed"]


def _where(trials: Sequence[Trial]) -> str:
    def extent(name: str) -> str:
        values = [trial.parameters[name] for trial in trials]
        return " to ".join(dict.fromkeys((shown(min(values)), shown(max(values)))))

    return clip(", ".join(f"{name} {extent(name)}" for name in trials[0].parameters), 600)


def _tried(campaign: Campaign, cell: Sequence[Trial]) -> Region | None:
    values = [value for value in map(campaign.value, cell) if value is not None]
    if not (values and campaign.goal):
        return None
    text = f"{len(cell)} trials, {campaign.goal.result} {shown(min(values))} to {shown(max(values))}"
    return Region(where=_where(cell), text=text)


def _failed(cell: Sequence[Trial]) -> Region:
    failures = _failures(cell)
    text = f"{len(failures)} failed, of {len(cell)} nearby: {clip(failures[-1].reason, 120)}"
    return Region(where=_where(failures), text=text)
