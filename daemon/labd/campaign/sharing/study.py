"""A campaign as an Optuna study. Everything here blocks on the network, and may be repeated after any failure.

A bench never asks "have I sent this?". It compares its own record with the study and writes what differs. Optuna cannot
change a finished trial, so a corrected result, or that of a trial which had been released, is a new Optuna trial with
the same `Report.id`; the last one with an id is the one that counts.
"""

import json
import math
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from labd.campaign.sharing.report import Disagreement, Report, View
from labd.config.document import Document
from labd.experiment.experiment import Experiment
from labd.experiment.parameters import Parameter
from labd.store.shared_database import lock_for_setting_up

# What makes a trial on one bench comparable with one on another, and what they have to count alike.
AGREED = ("parameters", "constraints", "trials", "setup", "procedure", "cleanup", "results", "goal", "budget", "shared")

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=ExperimentalWarning)

_Standing = dict[str, tuple[FrozenTrial, Report]]


@dataclass
class _Open:
    storage: RDBStorage
    study: optuna.Study  # for reading: it fetches a finished trial only once
    number: int
    beaten: set[int] = field(default_factory=set)  # trials that are known to have a heartbeat

    def trials(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)


class Study:
    def __init__(self, connect: Callable[[], Any], experiment: Experiment, *, simulated: bool) -> None:
        file = experiment.file
        assert file.shared
        assert file.goal
        self._connect, self._experiment, self._goal = connect, experiment, file.goal
        self._name = f"{file.shared.campaign} (simulated)" if simulated else file.shared.campaign
        self._grace = math.ceil(file.shared.release_after)
        self._distributions = {name: _distribution(each) for name, each in file.parameters.items()}
        self._open: _Open | None = None
        self._last_contact = self._in_contact_since = -math.inf
        self._lock = threading.RLock()

    def join(self, *, create: bool = True) -> str:
        """Connect, and compare the experiment with the campaign's, which is the first bench's. Returns its identity."""
        with self._connect() as connection:
            lock_for_setting_up(connection)
            engine = {"creator": self._connect, "pool_size": 1}
            storage = RDBStorage("postgresql+psycopg://", engine, heartbeat_interval=1, grace_period=self._grace)
            try:
                return self._find(storage, create)
            finally:
                if not self._open:
                    storage.engine.dispose()

    def _find(self, storage: RDBStorage, create: bool) -> str:
        agreed = _agreed(self._experiment)
        try:
            number = storage.get_study_id_from_name(self._name)
        except KeyError:
            if not create:
                return ""
            direction = StudyDirection.MAXIMIZE if self._goal.results[0][1] else StudyDirection.MINIMIZE
            number = storage.create_new_study([direction], self._name)
        if not (first := storage.get_study_user_attrs(number).get("labd")):
            if storage.get_n_trials(number):
                raise Disagreement("shared", f"another program has a study named {self._name!r}; choose another name")
            first = {"id": uuid.uuid4().hex, "bench": self._experiment.lab.name, "agreed": agreed}
            storage.set_study_user_attr(number, "labd", first)
        if differing := [key for key, value in first["agreed"].items() if agreed.get(key) != value]:
            original = f"the one with which {first['bench']} began the campaign {self._name!r}"
            advice = "use that file, or give this campaign another name"
            raise Disagreement(differing[0], f"this file differs in {', '.join(differing)} from {original}; {advice}")
        self._open = _Open(storage, optuna.load_study(study_name=self._name, storage=storage), number)
        return str(first["id"])

    def close(self) -> None:
        with self._lock:
            if self._open:
                self._open.storage.engine.dispose()
                self._open = None

    def exchange(self, member: str, reports: Sequence[Report], tokens: int) -> View:
        """Deliver these reports, withdraw any other unfinished trial of this member, and read the campaign."""
        with self._lock:
            try:
                if not self._open:
                    self.join()
                assert self._open
                self._release_the_dead(self._open)
                trials = self._open.trials()
                if self._tell(self._open, _standing(trials), member, reports):
                    trials = self._open.trials()
                self._beat(self._open, trials, member)
                return self._view(self._open, trials, member, tokens)
            except Exception:
                self.close()
                raise

    def _tell(self, opened: _Open, standing: _Standing, member: str, reports: Sequence[Report]) -> bool:
        """Returns whether there was anything to write."""
        due, wrote = {report.id: report for report in reports}, False
        for key, (trial, report) in standing.items():
            if report.member == member and key not in due and not report.finished:
                wrote = True
                with suppress(UpdateFinishedTrialError):
                    opened.storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)
        for key, report in due.items():
            held, told = standing.get(key, (None, None))
            if not held or told != report or held.state.is_finished() != report.finished:
                wrote = True
                self._deliver(opened, report, held)
        return wrote

    def _beat(self, opened: _Open, trials: list[FrozenTrial], member: str) -> None:
        for trial, report in _standing(trials).values():
            # Optuna never releases a trial that had no first heartbeat, so whoever sees one first gives it that.
            if trial.state == TrialState.RUNNING and (report.member == member or trial.number not in opened.beaten):
                opened.storage.record_heartbeat(trial._trial_id)
                opened.beaten.add(trial.number)

    def _release_the_dead(self, opened: _Open) -> None:
        """After an outage every bench looks dead, so each first gets the time to show that it is not."""
        now = time.monotonic()
        if now - self._last_contact > self._grace / 2:
            self._in_contact_since = now
        self._last_contact = now
        if now - self._in_contact_since > self._grace:
            optuna.storages.fail_stale_trials(opened.study)

    def _view(self, opened: _Open, trials: list[FrozenTrial], member: str, tokens: int) -> View:
        spent = opened.storage.get_study_user_attrs(opened.number)
        if tokens > spent.get(ours := f"tokens/{member}", 0):
            opened.storage.set_study_user_attr(opened.number, ours, tokens)
        tokens += sum(count for key, count in spent.items() if key.startswith("tokens/") and key != ours)
        began = next((trial.datetime_start for trial in trials), None)
        age = time.time() - began.timestamp() if began else 0.0
        return View([report for _, report in _standing(trials).values()], tokens, age)

    def _deliver(self, opened: _Open, report: Report, held: FrozenTrial | None) -> None:
        """The report is written in one piece and is what benches read. The rest is for Optuna's own tools."""
        storage = opened.storage
        state = {"done": TrialState.COMPLETE, "failed": TrialState.FAIL}.get(report.status, TrialState.RUNNING)
        state = TrialState.FAIL if report.finished and report.unmet else state
        values = [report.results[self._goal.result]] if state == TrialState.COMPLETE else None
        if held and held.state == TrialState.RUNNING:
            with suppress(UpdateFinishedTrialError):  # it has just been released
                for name in report.parameters.keys() - held.params.keys():
                    kind = self._distributions[name]
                    storage.set_trial_param(held._trial_id, name, kind.to_internal_repr(report.parameters[name]), kind)
                storage.set_trial_user_attr(held._trial_id, "labd", asdict(report))
                storage.set_trial_state_values(held._trial_id, state, values)
                return
        template = optuna.trial.create_trial(
            state=state,
            values=values,
            params=report.parameters,
            distributions={name: self._distributions[name] for name in report.parameters},
            user_attrs={"bench": report.bench, "labd": asdict(report)},
        )
        storage.create_new_trial(opened.number, template)


def _standing(trials: list[FrozenTrial]) -> _Standing:
    """The trials that count, by id. One that Optuna has closed while its report is unfinished has been released."""
    found = {}
    for trial in trials:
        if told := trial.user_attrs.get("labd"):
            report = Report(**{name: told[name] for name in Report.__dataclass_fields__ if name in told})
            if report.finished or trial.state == TrialState.RUNNING:
                found[report.id] = trial, report
    return found


def _agreed(experiment: Experiment) -> dict[str, Any]:
    """As it is written, without comments and layout. A result's unit can come from the lab file."""
    data = Document(experiment.text, experiment.path).data
    units = {name: unit.text for name, unit in experiment.units.items()}
    agreed = {key: data.get(key) or None for key in AGREED} | {"units": units}
    return dict(json.loads(json.dumps(agreed, default=str)))


def _distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.choices:
        return CategoricalDistribution(parameter.choices)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high))
    return FloatDistribution(parameter.low, parameter.high)
