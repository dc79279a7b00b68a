"""One run as the report and the page show it. Each part is read when a template asks for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from labd.core.events import INCIDENTS, Event, Verdict
from labd.core.status import Status
from labd.records import aftermath, progress
from labd.records.bench_outcome import safety
from labd.records.chart import Chart
from labd.records.conditions import Condition, conditions
from labd.records.curves import curve_charts
from labd.records.effects import Effects, effects, lack_of_fit_text
from labd.records.findings import Replicates, replicates
from labd.records.outcome import three_lines
from labd.records.procedure import Line, Procedure, planned_trials
from labd.records.results import answers
from labd.records.run_context import file_data, lab_name, period
from labd.records.timeline import Timeline
from labd.store.results import Result, results
from labd.store.rows import Answer, Entry, Run, Trial
from labd.store.steps import Step
from labd.store.store import Store

MOST_RESULTS = 300  # in a report
MOST_CURVES = 60  # likewise
CURVES_ON_THE_PAGE = 6
MOST_ACTIONS = 5000  # of a run whose table of results the page works out at each refresh


@dataclass(frozen=True)
class Decision:
    """A decider's step, or what a person did."""

    at: float
    step: Step | None = None
    event: Event | None = None


class RunView:
    """What the templates can ask of a run. `latest` limits each list to that many of its newest entries."""

    def __init__(self, store: Store, run: Run, latest: int = -1) -> None:
        self._store, self.run, self.latest = store, run, latest
        self.period, self.lab = period(store, run), lab_name(run)
        self.units: dict[str, str] = run.details.units
        self.objective = file_data(run.experiment).get("objective") or ""
        self.model = (file_data(run.lab).get("model") or {}).get("name") if run.decider == "model" else None
        self.trials = store.trials.of_run(run.id)
        self.best = run.details.goal.best(self.trials) if run.details.goal else None
        self.cut_short = bool(run.started) and run.status in (Status.FAILED, Status.ABORTED)
        self.cooling = aftermath.cooling(store, run) if self.cut_short else []

    def lines(self) -> list[str]:
        return three_lines(self._store, self.run)

    def unsafe(self) -> bool:
        """Whether it has ended without the bench being seen to be safe."""
        return self.run.status.ended and not safety(self._store, self.run).safe

    def window(self, trial: int | None = None, last: float | None = None) -> tuple[float, float] | None:
        """The time of one trial, or the last seconds of the run, or else all of it and until its vessels were cold."""
        if self.period is None:
            return None
        start, end = self.period
        if chosen := next((each for each in self.trials if each.number == trial), None):
            return chosen.started, chosen.ended or end
        end = max([end, *(each.until for each in self.cooling)])
        return max(start, end - last) if last else start, end

    def timeline(self, window: tuple[float, float] | None = None) -> list[Chart]:
        shown = window or self.window()
        return Timeline(self._store, self.run, self.trials, *shown).charts() if shown else []

    def progress(self) -> list[Chart]:
        further = self.run.details.goal.others if self.run.details.goal else ()
        results = [None, *(name for name, _ in further)]
        return [chart for name in results for chart in progress.Progress(self.run, self.trials, name).charts()]

    def procedure(self) -> list[tuple[str, list[Line]]]:
        """Nothing between two trials, when the last is over and the next is not yet known."""
        last = self.trials[-1] if self.trials else None
        if last and last.ended and not (self.run.ended or self._store.journal.still_open(self.run.id)):
            return []
        return list(Procedure(self._store, self.run, last).lists())

    def planned(self) -> int:
        return planned_trials(self.run)

    def vessels(self) -> dict[str, str]:
        return aftermath.vessels(self._store, self.run, self.trials[-1] if self.trials else None)

    def curves(self, trial: int | None = None) -> tuple[list[tuple[Entry, list[Chart]]], int]:
        """The latest titrations, fits and pH-stats with their plots, and how many are left out."""
        most = CURVES_ON_THE_PAGE if self.latest > 0 else MOST_CURVES
        entries, left_out = self._store.journal.with_summary(self.run.id, trial, most)

        def drawn(entry: Entry) -> list[Chart]:
            return curve_charts({"": entry.basis.curve}, joined=entry.kind != "fit") if entry.basis.curve else []

        return [(each, drawn(each)) for each in entries], left_out

    def predictions(self) -> list[Chart]:
        if self.run.kind != "campaign" or not self.trials:
            return []
        from labd.records.prediction import predictions  # loads SciPy

        return predictions(self.run, [*self._store.other_trials.of_run(self.run.id), *self.trials])

    def tokens(self) -> Chart | None:
        return progress.tokens(self._store, self.run)

    def spent(self) -> tuple[int, int, int]:
        """Steps, input tokens and output tokens."""
        return self._store.steps.totals(self.run.id)

    def listed_trials(self) -> list[Trial]:
        newest = self.trials if self.latest < 0 else self.trials[-self.latest :]
        return [self.best, *newest] if self.best and self.best.number < newest[0].number else newest

    @cached_property
    def front(self) -> set[int]:
        goal = self.run.details.goal
        return {each.number for each in goal.front(self.trials)} if goal and goal.others else set()

    def effects(self) -> list[tuple[str, Effects, str]]:
        return [(name, each, lack_of_fit_text(each)) for name, each in effects(self.run, self.trials).items()]

    def answers(self) -> dict[str, Answer]:
        return answers(self.run)

    def behind(self, answer: Answer) -> list[Result]:
        """The results that an answer was worked out from."""
        wanted = set(answer.rests_on)
        return [each for each in self._results if each.id in wanted] if wanted else []

    @cached_property
    def _results(self) -> list[Result]:
        return results(self._store, self.run)

    def results(self) -> tuple[list[Result], int]:
        """The newest rows of the table of results, and how many are left out. A trial shows a lone value itself."""
        if self.latest > 0 and self._store.journal.count(self.run.id) > MOST_ACTIONS:
            return [], 0
        rows = [each for each in self._results if each.trial is None or each.round]
        shown = rows[-(self.latest if self.latest > 0 else MOST_RESULTS) :]
        return shown, len(rows) - len(shown)

    def replicates(self) -> list[Replicates]:
        return replicates(self.run, self.trials)

    def conditions(self, trial: Trial) -> list[Condition]:
        return conditions(self._store, self.run, trial, self.period[1] if self.period else trial.started)

    @cached_property
    def _steps(self) -> list[Step]:
        steps: list[Step] = []
        for step in self._store.steps.newest(self.run.id, self.latest):
            step.state = {} if steps else step.state  # only the newest is shown, and thousands would fill the memory
            steps.append(step)
        return steps

    def notebook(self) -> dict[str, Any]:
        """The agent's hypothesis, plan and learnings after its last step, where it has them."""
        state = self._steps[0].state if self._steps else {}
        return {key: state[key] for key in ("hypothesis", "plan", "learnings") if state.get(key)}

    def decisions(self) -> list[Decision]:
        found = [Decision(event.at, event=event) for event in self._store.events.by_people(self.run, self.latest)]
        found += [Decision(step.at, step=step) for step in reversed(self._steps)]
        return sorted(found, key=lambda each: each.at)[-self.latest if self.latest > 0 else 0 :]

    def incidents(self) -> list[Event]:
        return list(self._store.events.during(self.run, INCIDENTS, self.latest))

    def verdict(self) -> str:
        return next((event.message for event in self._store.events.during(self.run, [Verdict], 1)), "")

    def under_way(self) -> list[Entry]:
        """A model's own calls, which no list of the file has."""
        return [each for each in self._store.journal.still_open(self.run.id) if each.trial is None and each.step][:10]

    def consumption(self) -> list[tuple[str, str, str, int, float, float]]:
        return self._store.transfers.consumption(self.run)
