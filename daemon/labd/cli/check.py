"""`labd check`: validate the files and forecast the run, as a dry run that switches nothing on."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.actions.base import broken_plugins
from labd.bench.liquid.stock import Levels, starting_levels
from labd.bench.naming import bench_name
from labd.campaign import sharing, warm_start
from labd.cli import commission
from labd.cli.calibrate import stored_calibrations
from labd.cli.common import LAB, LabOption, Reply, SetOption, StateOption, StationOption, TraceOption
from labd.cli.run import load_files
from labd.config.instrument import InstrumentConfig
from labd.config.lab import Lab, load_lab
from labd.config.model import ModelConfig
from labd.core.units import TEMPERATURE, unit
from labd.experiment.experiment import Experiment
from labd.experiment.forecast import forecast, shortages_together
from labd.experiment.forecast_text import Forecast
from labd.service.simulation import simulate
from labd.store.folder import STATE
from labd.store.store import Store, store_if_any


@dataclass
class _Findings:
    document: dict[str, Any] = field(default_factory=lambda: {"ok": True})
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    forecasts: list[Forecast] = field(default_factory=list)  # one for each station
    levels: Levels = field(default_factory=dict)


def check(
    experiment: Annotated[Path | None, typer.Argument(metavar="EXPERIMENT")] = None,
    lab: LabOption = LAB,
    connect: Annotated[bool, typer.Option("--connect", help="Read each instrument, and try the LLM.")] = False,
    tries: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="'gas.flow=10 sccm'", help="Set this, read it back, and make it safe again."),
    ] = None,
    stations: StationOption = None,
    settings: SetOption = None,
    trace: TraceOption = None,
    state: StateOption = STATE,
) -> Reply:
    """A dry run: check the lab file and an experiment, and forecast the run. Only --try actuates."""
    found = _Findings()
    planned = load_files(experiment, lab, stations, settings) if experiment else []
    loaded = planned[0].lab if planned else load_lab(lab)
    _check_lab(loaded, state, found)
    for each in planned:
        with store_if_any(state) as store:
            _check_experiment(each, store, found)
    if len(planned) > 1:
        found.warnings += shortages_together(loaded, found.forecasts, found.levels)
    if connect or tries:
        ok, document, lines = commission.connect(loaded, state, trace, tries or ())
        found.document |= document | {"ok": ok}
        found.lines += lines
    if connect and loaded.model:
        _check_model(loaded.model, found, needed=any(each.decider == "model" for each in planned))
    text = "\n".join([*found.lines, *(f"Warning: {each}" for each in found.warnings)])
    return Reply(found.document | {"warnings": found.warnings}, text, failed=not found.document["ok"])


def _check_model(config: ModelConfig, found: _Findings, *, needed: bool) -> None:
    """A server that is only switched off is no fault of the lab, unless this experiment needs it."""
    from labd.agent.model.trying import try_model

    ok, reached, message = asyncio.run(try_model(config))
    found.document["model"] = {"name": config.name, "ok": ok, "message": message}
    if ok or reached or needed:
        found.document["ok"] &= ok
        found.lines += [
            f"{'ok' if ok else 'FAILED':6}  the model {config.name} ({config.base_url})",
            f"{'':10}{message}",
        ]
    else:
        found.warnings.append(f"the model {config.name} at {config.base_url} could not be tried: {message}")


def _check_lab(lab: Lab, state: Path, found: _Findings) -> None:
    if lab.simulation:
        simulate(lab)
    found.document["lab"] = lab.name
    found.lines.append(f"{lab.document.file} is valid: {', '.join(lab.instruments) or 'no instruments'}.")
    found.warnings += [warning for name, each in lab.instruments.items() for warning in _hazards(name, each)]
    stale = (each.warning(lab, time.time()) for each in stored_calibrations(lab, state).values())
    found.warnings += [*filter(None, stale), *lab.alerts.unset(), *broken_plugins()]


def _hazards(name: str, config: InstrumentConfig) -> Iterator[str]:
    """What labd cannot protect against with this instrument."""
    if "heater" in config.roles and not config.watchdog:
        yield f"{name} has no watchdog: if this PC dies while it heats, it goes on heating at its last setpoint"
    if config.pump_range and not config.pump_range.bounded:
        yield f"{name} only runs at a rate, and labd times its doses: if this PC dies during one, the pump runs on"
    if (left := [key for key in config.declared if key in config.safe_values]) and not config.watchdog:
        yield f"{name} has no watchdog: if this PC dies, its {' and '.join(left)} will stay as last set"
    for key, setpoint in config.declared.items():
        if unit(setpoint.unit).dimensions == TEMPERATURE:
            yield f"{name}.{key} is not checked as a heater is; add an interlock on the temperature that it gives"
    if config.kind and (needs := config.kind.needs) and not find_spec(needs[0].partition(".")[0]):
        yield f"{name} cannot be reached without its library: run `pip install 'labd[{needs[1]}]'`"


def _check_experiment(experiment: Experiment, store: Store | None, found: _Findings) -> None:
    simulated, containers = experiment.lab.simulated is not None, experiment.lab.containers
    found.document |= {"experiment": experiment.name, "kind": experiment.kind, "decider": experiment.decider}
    found.lines.append(f"{experiment.path} is a valid {experiment.kind}; decider: {experiment.decider}.")
    levels = store.recall(bench_name(experiment.lab)).get("levels", {}) if store else {}
    known = {name: each for name, each in starting_levels(experiment.lab, levels).items() if name in containers}
    expected = forecast(experiment, known)
    found.document["forecast"], found.levels = expected.as_json(), known
    found.forecasts.append(expected)
    if experiment.station:
        found.document.setdefault("stations", {})[experiment.station] = expected.as_json()
        found.lines.append(f"At {experiment.station}:")
    found.lines += expected.lines()
    found.warnings += experiment.warnings
    if experiment.file.warm_start:
        earlier = warm_start.earlier_trials(experiment, store, simulated=simulated)
        found.lines.append(f"It has a {warm_start.describe(experiment, earlier)}.")
    if experiment.file.shared:
        found.warnings += sharing.check(experiment, simulated=simulated)
