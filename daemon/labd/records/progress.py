"""How a search went: the best so far, the map of what was tried, and what each step cost."""

from collections.abc import Callable
from dataclasses import replace

from labd.records.amounts import amount, amounts, symbol, titled
from labd.records.chart import Axis, Chart, choice_axis, number_axis, stepped
from labd.records.findings import main_results
from labd.store.rows import Run, Trial
from labd.store.store import Store

BARS = 150
# Samples of viridis, which keeps its order in grey and for colour-blind readers.
SHADES = ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#fde725")


class Progress:
    """Plots of one result: a campaign's goal or a `further` one, or the first of a recipe's main results."""

    def __init__(self, run: Run, trials: list[Trial], further: str | None = None) -> None:
        self._units, self._goal = run.details.units, run.details.goal
        self._trials = [trial for trial in trials if trial.status in ("done", "failed")]
        first = self._goal.result if self._goal else next(iter(main_results(run, self._trials)), "")
        self._result, self._further = further or first, further
        measured = (each for each in self._trials if self._result in each.results and not each.unmet)
        self._values = {each.number: each.results[self._result] for each in measured}
        goal = self._goal
        self._best = {each.number for each in goal.leaders(trials)} if goal else set()

    def charts(self) -> list[Chart]:
        """The result by trial, a map of the first two parameters and, unless there are just two, a plot for each."""
        if not self._values or (len(self._trials) < 2 and not self._goal):
            return []
        names = list(self._trials[0].parameters)
        maps = [self._map(*names[:2])] if len(names) > 1 else []
        fronts = [self._front(name) for name, _ in self._goal.others] if self._goal and not self._further else []
        return [*fronts, self._by_trial(), *maps, *(self._against(name) for name in names if len(names) != 2)]

    def _by_trial(self) -> Chart:
        target, last = self._goal.target if self._goal else None, self._trials[-1].number
        x = number_axis([0.5, last + 0.5], "trial", whole=True, margin=0)
        y = number_axis([*self._values.values(), *([] if target is None else [target])], margin=0.1)
        chart = Chart(f"{self._result} by trial", x, y, "square", symbol(self._units[self._result]))
        if self._goal and not self._goal.others:
            leader, course = None, []
            for trial in self._trials:
                if leader := self._goal.best([leader, trial] if leader else [trial]):
                    course.append((trial.number, self._values[leader.number]))
            chart.line("best so far", "c0", [stepped(course, x.high)])
        if target is not None:
            chart.line("target", "c2 wanted", [[(x.low, target), (x.high, target)]])
        return self._scatter(chart, lambda trial: (trial.number, self._values.get(trial.number, y.low)))

    def _front(self, other: str) -> Chart:
        values = [each.results[other] for each in self._trials if each.number in self._values]
        x = number_axis(values, titled(other, self._units[other]))
        y = number_axis(self._values.values(), margin=0.1)
        chart = Chart(f"{self._result} against {other}", x, y, "square", symbol(self._units[self._result]))
        return self._scatter(
            chart, lambda trial: (trial.results.get(other, x.low), self._values.get(trial.number, y.low))
        )

    def _against(self, name: str) -> Chart:
        (x, place), y = self._axis(name), number_axis(self._values.values(), margin=0.1)
        chart = Chart(f"{self._result} by {name}", x, y, "square", symbol(self._units[self._result]))
        return self._scatter(chart, lambda trial: (place(trial), self._values.get(trial.number, y.low)))

    def _map(self, first: str, second: str) -> Chart:
        (x, across), (y, up) = self._axis(first), self._axis(second)
        chart = Chart("Parameter map", x, y, "square map")
        low, high = min(self._values.values()), max(self._values.values())
        more = dict(map(tuple, self._goal.others)).get(self._result, self._goal.maximize) if self._goal else True
        shades = SHADES if more else SHADES[::-1]
        ends = {0: f"{self._result} {amount(low)}", len(shades) - 1: amount(high, self._units[self._result])}
        chart.key = [(shade, ends.get(index, "")) for index, shade in enumerate(shades)]
        scale = (len(shades) - 1) / (high - low or 1)
        fills = {number: shades[round((value - low) * scale)] for number, value in self._values.items()}
        return self._scatter(chart, lambda trial: (across(trial), up(trial)), fills)

    def _axis(self, name: str) -> tuple[Axis, Callable[[Trial], float]]:
        values, unit = [trial.parameters[name] for trial in self._trials], self._units.get(name, "")
        if isinstance(values[0], str):
            choices = list(dict.fromkeys(map(str, values)))
            return choice_axis(choices, name), lambda trial: choices.index(str(trial.parameters[name]))
        axis = number_axis(map(float, values), titled(name, unit), whole=isinstance(values[0], int))
        return axis, lambda trial: float(trial.parameters[name])

    def _scatter(
        self, chart: Chart, place: Callable[[Trial], tuple[float, float]], fills: dict[int, str] | None = None
    ) -> Chart:
        for trial in self._trials:
            outcome = trial.reason if trial.unmet else amounts(trial.results, self._units) or trial.status
            title = f"Trial {trial.number}: {outcome} ({amounts(trial.parameters, self._units)})"
            kind = "dot" if trial.number in self._values else "failed"
            chart.mark(kind, *place(trial), title, (fills or {}).get(trial.number, ""))
            if trial.number in self._best:
                chart.marks.append(replace(chart.marks[-1], kind="best", fill=""))
        used = {mark.kind for mark in chart.marks}
        chart.key += [
            (kind, "front" if kind == "best" and self._goal and self._goal.others else kind)
            for kind in ("best", "failed")
            if kind in used
        ]
        return chart


def tokens(store: Store, run: Run) -> Chart | None:
    """Tokens per step. With more than BARS steps, each bar shows the costliest of several."""
    rows = store.steps.costliest(run.id, BARS)
    if not any(total for *_, total in rows):
        return None
    x = number_axis([rows[0][0] - 0.6, max(rows[-1][0], 6) + 0.6], "step", whole=True, margin=0)
    y = number_axis([0, 1.1 * max(total for *_, total in rows)], whole=True, margin=0, max_ticks=4)
    chart = Chart("Tokens per step", x, y, "low", key=[("input", "input"), ("output", "output")])
    for step, read, written, total in rows:
        title = f"Step {step}: {read} tokens in, {written} out"
        chart.box("input", (step - 0.35, step + 0.35), title, (0, read))
        chart.box("output", (step - 0.35, step + 0.35), title, (read, total))
    return chart
