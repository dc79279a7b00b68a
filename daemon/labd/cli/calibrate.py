"""`labd calibrate`: list the calibrations, do one step given by flags, or ask for each step at a prompt."""

import asyncio
import secrets
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.bench.calibration import Calibration, recall
from labd.bench.naming import bench_name
from labd.calibration.steps import Step, checked, overview
from labd.cli.calibrate_guide import guide
from labd.cli.common import LAB, JsonOption, LabOption, StateOption, columns, show_result
from labd.cli.own_labd import with_own_labd
from labd.config.lab import Lab, load_lab
from labd.core.errors import Aborted, InputError
from labd.core.text import local_time
from labd.service import logs
from labd.service.control.client import Client, NoDaemon, actor
from labd.service.service import open_service
from labd.store.folder import STATE
from labd.store.store import store_if_any


def _flag(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def calibrate(
    target: Annotated[str | None, typer.Argument(metavar="NAME", help="A pump or a channel.")] = None,
    volume: Annotated[str | None, _flag("A pump", "'2 mL'", "Dose this much.")] = None,
    rate: Annotated[str | None, _flag("A pump", "'4 mL/min'", "By default, the fastest allowed.")] = None,
    source: Annotated[str | None, _flag("A pump", "NAME", "The container to draw on, if it has a valve.")] = None,
    into: Annotated[str | None, _flag("A pump", "NAME", "The container to fill, if it has a valve.")] = None,
    balance: Annotated[str | None, _flag("A pump", "NAME", "Weigh the dose on this balance.")] = None,
    measured: Annotated[str | None, _flag("A pump", "'1.92 g'", "Or, afterwards, give its mass or volume.")] = None,
    density: Annotated[str | None, _flag("A pump", "'0.998 g/mL'", "Of the liquid that is weighed.")] = None,
    buffer: Annotated[str | None, _flag("A probe", "7.00", "The electrode is in this buffer now.")] = None,
    reference: Annotated[str | None, _flag("A probe", "'25.0 degC'", "The true temperature now.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Stop applying this calibration.")] = False,
    lab: LabOption = LAB,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """List the calibrations, or calibrate a pump, a pH electrode or a thermometer. With only NAME, it guides you."""
    flags = {"volume": volume, "rate": rate, "balance": balance, "measured": measured, "density": density}
    flags |= {"buffer": buffer, "reference": reference, "source": source, "into": into}
    step: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    step |= {"forget": True} if forget else {}
    calibrator = Calibrator(lab, state)
    if target is None:
        if step:
            raise InputError("name the pump or channel; `labd calibrate` alone lists them")
        found = calibrator.overview()
        show_result(as_json, found, _table(found))
    elif step:
        done = calibrator.step(target, **step)
        show_result(as_json, done, done["message"] + _next_step(step, done))
    else:
        done = guide(calibrator.overview(), calibrator.step, target)
        if as_json:
            show_result(True, done, "")


class Calibrator:
    """Sends each step to the running daemon. If there is none, it starts a labd of its own for that step."""

    def __init__(self, lab: Path, state: Path) -> None:
        self._state = state
        self._bench: Client | Lab
        try:
            self._bench = Client(state, actor())
        except NoDaemon:
            self._bench = load_lab(lab)

    def overview(self) -> Any:
        if isinstance(self._bench, Client):
            return self._bench.get("calibrations")
        return overview(self._bench, stored_calibrations(self._bench, self._state), time.time()).model_dump()

    def step(self, target: str, **step: Any) -> Any:
        step |= {"target": target} | ({"key": f"calibrate-{secrets.token_hex(8)}"} if "volume" in step else {})
        if sys.stderr.isatty() and step.keys() & {"volume", "buffer", "reference"}:
            typer.echo("Dosing…" if "volume" in step else "Waiting for a steady reading…", err=True)
        if not isinstance(self._bench, Client):
            return asyncio.run(_step_without_daemon(self._bench, self._state, step))
        try:
            return self._bench.post("calibrations", step, timeout=None)
        except KeyboardInterrupt:
            raise Aborted("\nthe daemon goes on with this step; `labd stop` stops a dose") from None


async def _step_without_daemon(lab: Lab, state: Path, asked: dict[str, Any]) -> dict[str, Any]:
    step = Step(**asked)
    logs.configure(quiet=True)
    if step.forget:
        async with open_service(lab, state, "offline") as service:
            return (await service.calibrate(actor(), step)).model_dump()
    checked(step, lab)
    done = await with_own_labd(lab, state, lambda service: service.calibrate(actor(), step), "nothing was calibrated")
    return done.model_dump()


def stored_calibrations(lab: Lab, state: Path) -> dict[str, Calibration]:
    with store_if_any(state) as store:
        return recall(store.recall(bench_name(lab))) if store else {}


def _table(found: dict[str, Any]) -> str:
    rows = dict.fromkeys(found["targets"], "not calibrated")
    for each in found["calibrations"]:
        until = f"{'EXPIRED' if each['expired'] else 'expires'} {local_time(each['expires'])[:10]}"
        rows[each["target"]] = f"{each['summary']}; {local_time(each['at'])[:16]} by {each['actor']}; {until}"
    return "\n".join(columns(list(rows.items()))) or "This lab has no pump, and no channel of pH or temperature."


def _next_step(step: dict[str, Any], done: dict[str, Any]) -> str:
    command, record = f"labd calibrate {done['target']}", done["calibration"]
    if "volume" in step and not record:
        return f"\nWeigh it, then run `{command} --measured MASS --density DENSITY`."
    if "buffer" in step and not record:
        return f"\nRinse the electrode, put it in a second buffer, then run `{command} --buffer PH`."
    if "buffer" in step and len(record["points"]) < 3:
        return f"\nTo add a third buffer, run `{command} --buffer PH`."
    return ""
