"""The two documents for people: a run's report, and the sign for the door. Each is one file with no script in it."""

import math
import time
from typing import Any

from labd.bench.gate import Rules
from labd.config.lab import parse_lab
from labd.config.limits import UNITS
from labd.records.amounts import amount
from labd.records.rendering import render
from labd.records.run_context import stamp
from labd.store.rows import Run
from labd.store.store import Store

LIMITS = {
    "temperature": "at most {}",
    "min_temperature": "at least {}",
    "speed": "stirs at up to {}",
    "dose": "{} a dose",
    "rate": "at up to {}",
    "per_hour": "{} an hour",
    "total": "{} in all",
}


def generator(kind: str, run: Run) -> str:
    """Written into the head of a document, so that a newer one of the same run may take its place."""
    return f"labd {kind} {stamp(run)}"


def report(store: Store, run: Run) -> bytes:
    from labd.records.run_view import RunView  # the sign does without the observer

    return _document("report", run, account=RunView(store, run))


def sign(run: Run) -> bytes:
    from labd.experiment.loading import parse_experiment

    lab = parse_lab(run.lab, f"the lab file of {run.id}")
    experiment = parse_experiment(run.experiment, lab, run.file)
    limits = {name: _limits(experiment.rules, name) for name in lab.instruments if name in experiment.claims}
    interlocks = [*lab.interlocks.values(), *experiment.file.interlocks.values()]
    return _document("sign", run, lab=lab, experiment=experiment, limits=limits, interlocks=interlocks)


def _limits(rules: Rules, name: str) -> list[str]:
    config, limits = rules.lab.instruments[name], rules.limits(name)
    said = [LIMITS[key].format(amount(value, UNITS[key])) for key, value in limits.given.items()]
    for key, setpoint in config.setpoints.items():
        if key in limits.ranges or key in config.declared:
            ends = [amount(end, setpoint.unit) for end in rules.span(f"{name}.{key}") if math.isfinite(end)]
            safe = config.safe_values.get(key)
            afterwards = "left as it is" if safe is None else setpoint.show(safe)
            said.append(f"{key} {' or '.join(setpoint.positions) or ' to '.join(ends)} (after a stop: {afterwards})")
    return said


def _document(kind: str, run: Run, **values: Any) -> bytes:
    return render(f"{kind}.html", run=run, generator=generator(kind, run), written=time.time(), **values)
