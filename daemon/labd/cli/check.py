"""`labd check`: all that can be known before anything is switched on."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labd.cli.common import LAB, STATE, JsonOption, LabOption, StateOption, show_result
from labd.core.errors import FileError

if TYPE_CHECKING:
    from labd.config.lab import Lab
    from labd.experiment.experiment import Experiment


def check(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXPERIMENT]", show_default=False)] = None,
    lab: LabOption = LAB,
    connect: Annotated[bool, typer.Option("--connect", help="Identify and read each instrument.")] = False,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Check the lab file and an experiment, and forecast the run. Nothing is actuated."""
    try:
        loaded, planned = _load(lab, experiment)
    except FileError as error:
        if as_json:
            show_result(True, {"ok": False, "problems": [vars(each) for each in error.problems]}, "")
        raise
    warnings = _unwatched(loaded)
    document: dict[str, Any] = {"ok": True, "lab": loaded.name, "warnings": warnings}
    lines = [f"{lab} is valid: {', '.join(loaded.instruments) or 'no instruments'}."]
    if planned:
        document |= {"experiment": planned.name, "kind": planned.kind, "decider": planned.decider}
        lines.append(f"{experiment} is a valid {planned.kind}; decider: {planned.decider}.")
    show_result(as_json, document, "\n".join([*lines, *(f"Warning: {each}" for each in warnings)]))


def _load(lab: Path, experiment: Path | None) -> tuple["Lab", "Experiment | None"]:
    from labd.config.lab import load_lab
    from labd.experiment.loading import load_experiment
    from labd.service.simulation import simulate

    loaded = load_lab(lab)
    planned = load_experiment(experiment, loaded) if experiment else None
    if loaded.simulation:
        simulate(loaded)
    return loaded, planned


def _unwatched(lab: "Lab") -> list[str]:
    return [
        f"{name} has no watchdog: if this PC dies while it heats, it goes on heating at its last set-point"
        for name in lab.having("heater")
        if not lab.instruments[name].watchdog
    ]
