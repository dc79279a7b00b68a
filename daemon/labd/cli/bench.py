"""Commands for the bench itself. All but `act` work with or without a daemon."""

import json
import os
import secrets
import threading
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from labd.cli.common import OfflineLab, Reply, StateOption
from labd.cli.run_control import assignments
from labd.core.errors import InputError
from labd.core.text import figure
from labd.service.control.client import Client, NoAnswer, NoDaemon, actor, segment
from labd.service.control.contact import lab_from, lab_sources
from labd.service.control.emergency import emergency_stop, stop_without_trip
from labd.service.control.patience import PATIENCE
from labd.store.folder import STATE

T = TypeVar("T")


def stop(
    no_trip: Annotated[
        bool, typer.Option("--no-trip", help="For after a daemon has exited: leave its runs to be continued.")
    ] = False,
    lab: OfflineLab = None,
    state: StateOption = STATE,
) -> Reply:
    """The emergency stop: make the bench safe, and keep it so until `labd clear`. Ends a daemon that hangs."""
    report = stop_without_trip(state, lab) if no_trip else emergency_stop(state, lab, actor())
    lines = [f"labd (pid {report.ended}) did not answer, and was ended."] if report.ended else []
    lines += report.notes
    lines += [f"NOT SAFE: {each}." for each in report.dangers]
    if report.unconfirmed:
        lines.append(f"NOT CONFIRMED SAFE: {', '.join(report.unconfirmed)}. Switch off by hand.")
    elif not report.dangers:
        lines.append("Stopped. Every instrument has confirmed the safe state.")
    if report.tripped:
        lines.append("The bench stays tripped until `labd clear`.")
    elif not no_trip and not report.virtual:
        lines.append("The bench is NOT tripped on the disk: a labd that starts now may continue an unfinished run.")
    document = {key: value for key, value in asdict(report).items() if key not in ("stuck", "virtual")}
    reply = Reply(document, "\n".join(lines), failed=bool(report.unconfirmed or report.dangers))
    if report.stuck:  # Python would wait for that thread at its exit
        threading.Timer(PATIENCE, os._exit, [int(reply.failed)]).start()
    return reply


def _offline(lab: Path | None, state: Path, work: Callable[[Any], Awaitable[T]]) -> T:
    from labd.service.control.offline import with_service  # slow to load

    return with_service(lab_from(lab_sources(state, lab, under_way=False)[0]), state, work)


def clear(
    pump: Annotated[
        str | None, typer.Argument(metavar="WHAT", help="A pump, a vessel, a run or `trip`, if several things wait.")
    ] = None,
    delivered: Annotated[
        str | None,
        typer.Option(metavar="VOLUME", help="What the whole dose delivered. By default, the most that it may have."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Clear all that waits, from whichever run.")] = False,
    lab: OfflineLab = None,
    state: StateOption = STATE,
) -> Reply:
    """Say that you have looked at the bench: lift a trip or holds, settle an uncertain dose, or free a vessel."""

    async def offline(service: Any) -> tuple[list[str], dict[str, Any]]:
        cleared = await service.clear(actor(), pump, delivered, everything=everything)
        return cleared, (await service.status()).model_dump(mode="json")

    try:
        client = Client(state, actor())
        asked = {"id": pump, "all": everything} if pump or everything else {}
        cleared, now = client.post("clear", asked | {"delivered": delivered})["cleared"], client.get("status")
    except NoDaemon:
        cleared, now = _offline(lab, state, offline)
        now["runs"] = []  # they go on when labd starts
    lines = [*cleared] or ["There was nothing to clear."]
    lines += [f"{run['run']} waits for `labd resume {run['run']}`." for run in now["runs"] if run["status"] == "paused"]
    left = [f"the trip: {now['trip']['reason']}"] if now["trip"] else []
    left += [each["message"] for each in (*now["uncertain"], *now.get("not_ready", ()))]
    return Reply({"cleared": cleared}, "\n".join([*lines, *(f"Still to clear: {each}." for each in left)]))


def refill(
    container: Annotated[str, typer.Argument(metavar="CONTAINER")],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="VOLUME", help="By default, the lab file's `volume`.")
    ] = None,
    lab: OfflineLab = None,
    state: StateOption = STATE,
) -> Reply:
    """Say what a container holds now, after filling or emptying it: labd refill syringe 10 mL."""
    volume = " ".join(words) if words else None
    try:
        holds = Client(state, actor()).post("refill", {"container": container, "volume": volume})["volume"]
    except NoDaemon:
        holds = _offline(lab, state, lambda service: service.refill(actor(), container, volume))
    return Reply({"container": container, "volume": holds}, f"{container} now holds {figure(holds)} mL.")


def act(
    action: Annotated[str | None, typer.Argument(metavar="ACTION", help="Without one, list them.")] = None,
    words: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE")] = None,
    key: Annotated[str | None, typer.Option(help="Idempotency key: a repeat does not act again.")] = None,
    state: StateOption = STATE,
) -> Reply:
    """Do one action by hand, within the lab's limits: labd act dose pump=feed volume=0.5 mL. Pause its run first."""
    client = Client(state, actor())
    if action is None:
        tools = client.get("actions")
        return Reply(tools, "\n".join(map(_usage, tools)))
    given = {name: _argument(name, text) for name, text in assignments(words or []).items()}
    arguments = {"key": key or secrets.token_hex(4)} | given
    again = f"The same command with `--key {arguments['key']}` tells what came of it, and cannot do it twice."
    try:
        outcome = client.post(f"actions/{segment(action)}", arguments, timeout=None)
    except KeyboardInterrupt:
        raise NoAnswer(f"The action GOES ON in the daemon; `labd stop` ends it. {again}") from None
    except NoAnswer as error:
        raise NoAnswer(f"{error}. {again}") from None
    return Reply(outcome, outcome["message"])


def _usage(tool: dict[str, Any]) -> str:
    required, properties = tool["parameters"]["required"], tool["parameters"]["properties"]
    names = (f"{name}=" if name in required else f"[{name}=]" for name in properties if name != "key")
    return f"{tool['name']} {' '.join(names)}\n    {tool['description']}"


def _argument(name: str, text: str) -> Any:
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: a list or a mapping is written as JSON ({error})") from None
