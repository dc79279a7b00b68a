"""One run as the report and the page show it. Each part is read when a template asks for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from labd.records import progress
from labd.records.chart import Chart
from labd.records.conditions import Condition, conditions
from labd.records.findings import Replicates, replicates
from labd.records.outcome import three_lines
from labd.records.run_context import DURING, during, file_data, lab_name, period
from labd.records.summary import best_trial
from labd.records.timeline import Timeline
from labd.store.rows import Entry, Event, Run, Trial
from labd.store.steps import Step
from labd.store.store import Store

INCIDENTS = (
    *("trip", "stop", "hold", "lifted", "refused", "uncertain", "settled", "unconfirmed", "confirmed", "alarm"),
    *("link_lost", "link_back", "parked", "restored", "disturbed", "run_continued", "fallback", "low_stock"),
    *("disk_failing", "disk_back", "disk_low", "result_refused", "calibration_void", "shared_lost", "shared_back"),
)
_BY_PEOPLE = "(actor NOT IN ('labd', 'model', 'optimizer', 'fixed') OR kind = 'answered') AND kind != 'run_started'"


@dataclass(frozen=True)
class Decision:
    """A decider's step, or what a person did."""

    at: float
    step: Step | None = None
    event: Event | None = None


class RunView:
    """With `latest`, each list has only that many of its newest entries."""

    def __init__(self, store: Store, run: Run, latest: int = -1) -> None:
        self._store, self.run, self.latest = store, run, latest
        self.period, self.lab = period(store, run), lab_name(run)
        self.units: dict[str, str] = run.details["units"]
        self.objective = file_data(run.experiment).get("objective") or ""
        self.model = (file_data(run.lab).get("model") or {}).get("name") if run.decider == "model" else None
        self.trials = store.trials.all("run = ?", run.id, order="number")
        self.best = best_trial(run, self.trials) if run.details["goal"] else None

    def lines(self) -> list[str]:
        return three_lines(self._store, self.run)

    def window(self, trial: int | None = None, last: float | None = None) -> tuple[float, float] | None:
        """The time of one trial, or the last seconds of the run, or else all of it."""
        if self.period is None:
            return None
        start, end = self.period
        if chosen := next((each for each in self.trials if each.number == trial), None):
            return chosen.started, chosen.ended or end
        return max(start, end - last) if last else start, end

    def timeline(self, window: tuple[float, float] | None = None) -> list[Chart]:
        shown = window or self.period
        return Timeline(self._store, self.run, self.trials, *shown).charts() if shown else []

    def progress(self) -> list[Chart]:
        return progress.Progress(self.run, self.trials).charts()

    def tokens(self) -> Chart | None:
        return progress.tokens(self._store, self.run)

    def spent(self) -> tuple[int, int, int]:
        """Steps, input tokens and output tokens."""
        totals = "SELECT count(*), total(input_tokens), total(output_tokens) FROM steps WHERE run = ?"
        steps, read, written = self._store.database.execute(totals, (self.run.id,))[0]
        return steps, int(read), int(written)

    def listed_trials(self) -> list[Trial]:
        newest = self.trials if self.latest < 0 else self.trials[-self.latest :]
        return [self.best, *newest] if self.best and self.best.number < newest[0].number else newest

    def replicates(self) -> list[Replicates]:
        return replicates(self.run, self.trials)

    def conditions(self, trial: Trial) -> list[Condition]:
        return conditions(self._store, self.run, trial, self.period[1] if self.period else trial.started)

    @cached_property
    def _steps(self) -> list[Step]:
        steps: list[Step] = []
        for step in self._store.steps.each("run = ?", self.run.id, order="number DESC", limit=self.latest):
            step.state = {} if steps else step.state  # only the newest is shown, and thousands would fill the memory
            steps.append(step)
        return steps

    def notebook(self) -> dict[str, Any]:
        """The agent's hypothesis, plan and learnings after its last step, where it has them."""
        state = self._steps[0].state if self._steps else {}
        return {key: state[key] for key in ("hypothesis", "plan", "learnings") if state.get(key)}

    def decisions(self) -> list[Decision]:
        found = [Decision(event.at, event=event) for event in reversed(self._events(_BY_PEOPLE))]
        found += [Decision(step.at, step=step) for step in reversed(self._steps)]
        return sorted(found, key=lambda each: each.at)[-self.latest if self.latest > 0 else 0 :]

    def incidents(self) -> list[Event]:
        return self._events(f"kind IN {INCIDENTS}")[::-1]

    def verdict(self) -> str:
        return next((event.message for event in self._events("kind = 'verdict'")), "")

    def _events(self, which: str) -> list[Event]:
        """Newest first."""
        where = f"{DURING} AND {which}"
        return self._store.events.all(where, *during(self.run), order="number DESC", limit=self.latest)

    def under_way(self) -> list[Entry]:
        return self._store.journal.all("run = ? AND status = 'open'", self.run.id, limit=10)

    def consumption(self) -> list[tuple[str, str, str, int, float, float]]:
        """Pump, source, target, doses, and the least and the most that they came to."""
        return self._store.database.execute(
            "SELECT pump, source, target, count(DISTINCT dose), total(confirmed), total(confirmed + uncertain)"
            " FROM transfers WHERE bench = ? AND owner = ? GROUP BY 1, 2, 3 ORDER BY min(started)",
            (self.run.bench, self.run.id),
        )
