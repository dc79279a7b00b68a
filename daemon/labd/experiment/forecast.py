"""What a run will take, found by rehearsing it with the parameters that ask the least and the most of the bench."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

from labd.actions.rehearsal import Rehearsal
from labd.bench.liquid.stock import Bounds, Levels
from labd.config.document import describe
from labd.config.lab import Lab
from labd.config.limits import DUST
from labd.config.route import Route
from labd.core.errors import InputError
from labd.core.expression import NoValue
from labd.experiment.experiment import Experiment
from labd.experiment.forecast_text import Forecast, Range, Refill, Visit
from labd.store.rows import Parameters

EFFORT = 3000  # actions rehearsed for one course of a run; its remaining trials are taken to be like those so far


def forecast(experiment: Experiment, levels: Levels | None = None) -> Forecast:
    """From these levels, or from those in the lab file. A campaign is taken to use all of its steps."""
    result = Forecast(budget=experiment.file.budget.time)
    if experiment.kind == "task":
        return result
    fixed, lab = experiment.trials[: experiment.steps], experiment.lab
    result.trials = experiment.steps if experiment.kind == "campaign" else len(fixed)
    courses = [
        _Course(experiment, levels, generous).follow(fixed, corner, result.trials)
        for generous in (False, True)
        for corner in (_telling(experiment, levels, generous) if result.trials > len(fixed) else [{}])
    ]
    result.duration = Range(min(each.shortest for each in courses), max(each.longest for each in courses))
    for route in _routes(lab):
        if any(volumes := [each.used[route.label] for each in courses]):
            result.used[route.label] = Range(min(volumes), max(volumes))
            result.routes[route.label] = f"from {route.source} into {route.into}"
            result.capacity[route.into] = lab.containers[route.into].capacity
            result.peak[route.into] = max(each.peaks[route.into] for each in courses)
    for name in lab.having("setpoint"):
        if any(name in each.values for each in courses):
            result.setpoints[name] = _values(lab, name, sorted(set().union(*(each.values[name] for each in courses))))
    for container in lab.containers:
        if found := [each.refills[container] for each in courses if container in each.refills]:
            result.refills.append(earliest := min(found, key=itemgetter(0))[1])
            earliest.certain = len(found) == len(courses)
    result.people = _visits(courses)
    result.warnings = list({place: text for each in courses for place, text in each.warnings.items()}.values())
    return result


def shortages_together(lab: Lab, forecasts: list[Forecast], levels: Levels) -> list[str]:
    """For runs side by side: each shared container that will not do for all of them."""
    said = []
    for name in sorted(lab.shared):
        labels = [route.label for route in _routes(lab) if name in (route.source, route.into)]
        uses = [each.used[label] for each in forecasts for label in labels if label in each.used]
        whole, waste = Range(sum(each.least for each in uses), sum(each.most for each in uses)), bool(lab.feeding(name))
        has = lab.containers[name].capacity - levels[name].high if waste else levels[name].low
        if whole.most > has + DUST:
            what = f"{'will' if whole.least > has else 'may'} {'be full' if waste else 'run out'}"
            said.append(f"{name} {what}: the stations {'send it' if waste else 'take'} {whole.volume()} in all")
    return said


def expected_duration(experiment: Experiment) -> list[float]:
    """The least and the most, in s, within the time budget. It is empty if nothing bounds it."""
    took, budget = forecast(experiment).duration, experiment.file.budget.time
    if took is None:
        return [0.0, budget] if budget else []
    return [min(each, budget or math.inf) for each in (took.least if experiment.kind == "recipe" else 0.0, took.most)]


def _routes(lab: Lab) -> list[Route]:
    return [route for pump in lab.having("pump") for route in lab.routes(pump)]


def _values(lab: Lab, name: str, values: list[float]) -> str:
    (instrument, _, key), setpoint = name.partition("."), lab.setpoints[name]
    shown = dict.fromkeys(map(setpoint.show, values if setpoint.positions else values[:1] + values[-1:]))
    safe = lab.instruments[instrument].safe_values.get(key)
    afterwards = "kept afterwards" if safe is None else f"afterwards {setpoint.show(safe)}"
    return f"{(', ' if setpoint.positions else ' to ').join(shown) or 'as the readings decide'}; {afterwards}"


def _telling(experiment: Experiment, levels: Levels | None, generous: bool) -> list[Parameters]:
    """The corners of the space at which a trial's time, or its use of a pump, is least or, if `generous`, greatest."""
    corners, costs, pick = experiment.space.corners, [], max if generous else min
    for corner in corners:
        rehearsal = experiment.rehearsal(levels, generous=generous)
        rehearsal.run(experiment.file.setup, "setup")
        experiment.rehearse_trial(rehearsal, corner)
        uses = [rehearsal.used[route.label] for route in _routes(experiment.lab)]
        uses += [pick(rehearsal.values.get(name) or [0.0]) for name in experiment.lab.having("setpoint")]
        time = rehearsal.longest if generous else rehearsal.shortest
        costs.append([time, *uses, *rehearsal.peaks.values(), _needs_approval(experiment, rehearsal)])
    columns = [[round(cost, 6) for cost in column] for column in zip(*costs, strict=True)]
    chosen = {column.index(pick(column)) for column in columns if len(set(column)) > 1} or {0}
    return [corners[index] for index in sorted(chosen)]


def _needs_approval(experiment: Experiment, rehearsal: Rehearsal) -> bool:
    approval = experiment.file.approval
    try:
        return bool(approval and (approval.when is None or approval.when.truth(rehearsal).holds))
    except (InputError, NoValue):
        return True


def _visits(courses: list["_Course"]) -> list[Visit]:
    visits: dict[str, Visit] = {}
    for course in courses:
        for message, first in course.first_asked.items():
            visit = visits.setdefault(message, Visit(message, first, 0))
            visit.first = Range(min(visit.first.least, first.least), max(visit.first.most, first.most))
            visit.times = max(visit.times, course.asked[message])
    return sorted(visits.values(), key=lambda visit: (visit.first.least, visit.first.most))


class _Course:
    """One way that the run could go, with a person refilling whatever runs short."""

    def __init__(self, experiment: Experiment, levels: Levels | None, generous: bool) -> None:
        self._experiment, self._generous, self._last = experiment, generous, experiment.rehearsal(levels)
        self._of_setup = self._last.variables.values
        self._effort = 0
        self.shortest = self.longest = 0.0
        self.used: dict[str, float] = {key: 0.0 for each in _routes(experiment.lab) for key in (each.pump, each.label)}
        self.values: defaultdict[str, set[float]] = defaultdict(set)  # by setpoint
        self.peaks = dict(self._last.peaks)
        self.refills: dict[str, tuple[float, Refill]] = {}  # by container, with the trial's number
        self.asked: dict[str, int] = {}
        self.first_asked: dict[str, Range] = {}
        self.warnings: dict[object, str] = {}

    def follow(self, fixed: list[Parameters], then: Parameters, trials: int) -> "_Course":
        file = self._experiment.file
        self._stage("the setup", 0, lambda rehearsal: rehearsal.run(file.setup, "setup"))
        self._of_setup, patience = self._last.variables.values, 0.0
        for number, parameters, weight in self._trials(fixed, then, trials):
            self._stage(f"trial {number}", number, partial(self._trial, parameters), weight)
            patience = max(patience, self._last.patience)
        # So many trials can await their results at a time, and the run ends when the last has come.
        self.longest += patience * math.ceil(trials / (file.agent.pending + 1))
        self._stage("the teardown", math.inf, lambda rehearsal: rehearsal.run(file.teardown, "teardown"))
        return self

    def _trials(self, fixed: list[Parameters], then: Parameters, trials: int) -> Iterator[tuple[int, Parameters, int]]:
        """Each trial's number and parameters, and how many trials it stands for."""
        for number, parameters in enumerate(fixed, 1):
            yield number, parameters, 1
        for number in range(len(fixed) + 1, trials + 1):
            if self._effort > EFFORT:
                yield number, then, trials - number + 1
                return
            yield number, then, 1

    def _trial(self, parameters: Parameters, rehearsal: Rehearsal) -> None:
        rehearsal.variables.values |= self._experiment.bind(parameters, "")
        if (approval := self._experiment.file.approval) and _needs_approval(self._experiment, rehearsal):
            rehearsal.need_person(f"Approve a trial{f' with {approval.when}' if approval.when else ''}")
            rehearsal.spend(0, approval.timeout)
        self._experiment.rehearse_trial(rehearsal, parameters)

    def _stage(self, stage: str, number: float, rehearse: Callable[[Rehearsal], None], weight: int = 1) -> None:
        levels = dict(self._last.levels)
        rehearsal = self._rehearse(levels, rehearse)
        if rehearsal.shortages:
            for each in rehearsal.shortages:
                refill = Refill(each.container, each.rule == "capacity", stage, Range(self.shortest, self.longest))
                self.refills.setdefault(each.container, (number, refill))
                volume = 0.0 if refill.full else self._experiment.lab.containers[each.container].capacity
                levels[each.container] = Bounds(volume, volume)
            rehearsal = self._rehearse(levels, rehearse)
        for place, error in rehearsal.problems:
            self.warnings.setdefault(place, f"in {stage}, {describe(place, str(error))}")
        self.warnings |= {place: describe(place, text) for place, text in rehearsal.warnings.items()}
        for shortest, longest, message in rehearsal.people:
            self.first_asked.setdefault(message, Range(self.shortest + shortest, self.longest + longest))
            self.asked[message] = self.asked.get(message, 0) + weight
        self.shortest += weight * rehearsal.shortest
        self.longest += weight * rehearsal.longest
        self.used = {pump: used + weight * (rehearsal.used[pump] - used) for pump, used in self.used.items()}
        self.peaks = {name: max(peak, rehearsal.peaks[name]) for name, peak in self.peaks.items()}
        for name, values in rehearsal.values.items():
            self.values[name] |= values
        self._last = rehearsal

    def _rehearse(self, levels: Levels, rehearse: Callable[[Rehearsal], None]) -> Rehearsal:
        rehearsal = self._experiment.rehearsal(levels, generous=self._generous)
        rehearsal.variables.values |= self._of_setup
        rehearsal.used.update(self.used)
        rehearsal.targets = dict(self._last.targets)
        rehearse(rehearsal)
        self._effort += rehearsal.count
        return rehearsal
