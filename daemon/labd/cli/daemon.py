"""`labd submit` and `labd status`. They have to start quickly, so what is heavy is imported only where it is needed."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta
from datetime import time as clock
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.common import (
    LAB,
    CarryOn,
    ExperimentArgument,
    JsonOption,
    More,
    OfflineLab,
    Reply,
    SeedOption,
    SetOption,
    StateOption,
    StationOption,
    show_result,
)
from labd.cli.overview import overview
from labd.core.errors import InputError, LabdError
from labd.core.status import Status
from labd.core.text import printable
from labd.service.control.client import Client, NoAnswer, NoDaemon, actor, read_to_send, with_query
from labd.service.control.contact import lab_from, lab_sources
from labd.service.control.left_on import left_on
from labd.store.folder import STATE

POLL_INTERVAL = 0.25  # s
STATUS_TIMEOUT = 10.0  # s


def _moment(text: str) -> float:
    """The next time that the local clock shows this, or a date and a time."""
    now = datetime.now()  # noqa: DTZ005 - local, so that a change to summer time on the way is allowed for
    try:
        if not re.fullmatch(r"\d{1,2}:\d\d(:\d\d)?", text.strip()):
            moment = datetime.fromisoformat(text.strip()).timestamp()
        else:
            today = datetime.combine(now.date(), clock(*map(int, text.split(":"))))  # type: ignore[arg-type]
            moment = (today if today > now else today + timedelta(days=1)).timestamp()
    except ValueError:
        raise InputError('write --at 06:00, or --at "2030-01-31 06:00"') from None
    if moment < now.timestamp():
        raise InputError(f"{text} has passed")
    return moment


def submit(
    experiment: ExperimentArgument,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run to end, and print its outcome.")] = False,
    stations: StationOption = None,
    settings: SetOption = None,
    at: Annotated[str | None, typer.Option(metavar="06:00", help="Start no sooner than this.")] = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Start once this run has completed.")] = None,
    carry_on: CarryOn = None,
    more: More = None,
    seed: SeedOption = 0,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Check an experiment against the daemon's lab, and queue it."""
    text, client = read_to_send(experiment), Client(state, actor())
    asked = {"file": experiment.resolve(), "seed": seed, "set": settings, "at": at and _moment(at), "after": after}
    asked |= {"carry_on": carry_on, "more": more}

    def send(**extra: object) -> Any:
        return client.post(with_query("runs", asked | extra), text)

    for station in stations if stations and len(stations) > 1 else ():  # so that either all are queued, or none
        send(station=station, check_only=True)
    runs = [send(station=station) for station in dict.fromkeys(stations or ())] or [send()]
    said = (f"Queued {run['name']} as {run['run']}" + (f"; {run['reason']}" if run["reason"] else ".") for run in runs)
    if not wait:
        return show_result(as_json, runs[0] if len(runs) == 1 else {"runs": runs}, "\n".join(said))
    typer.echo(printable(f"{' '.join(said)} Ctrl-C ends only the waiting."), err=True)
    for run in runs:
        _wait_for_end(client, run["run"])

    from labd.cli.runs import print_summaries
    from labd.store.store import existing_store

    with existing_store(state) as store:
        ended = [store.run(run["run"]) for run in runs]
        print_summaries(store, ended, as_json)
    raise typer.Exit(0 if all(each.status == Status.COMPLETED and not each.details.troubled for each in ended) else 1)


def _wait_for_end(client: Client, run: str) -> None:
    """Wait until the run has ended, and print each hold or question that needs a person."""
    said: list[str] = []
    while True:
        try:
            now = client.get("status")
        except NoAnswer:
            raise NoAnswer(f"labd has stopped answering; `labd show {run}` says how far the run is") from None
        if not (found := [each for each in now["runs"] if each["run"] == run]):
            return
        waits = [f"{run} is held: {hold['reason']}. {hold['remedy']}" for hold in found[0]["holds"]]
        asked = (each for each in now["questions"] if each["run"] == run and each["kind"] != "proposal")
        waits += [f"{run} asks: {each['message']}" for each in asked]
        for line in waits:
            if line not in said:
                typer.echo(printable(line), err=True)
        said = waits
        time.sleep(POLL_INTERVAL)


def status(lab: OfflineLab = None, state: StateOption = STATE, as_json: JsonOption = False) -> Reply:
    """Show the bench, the queue and whatever waits for a person. With no daemon, show what the record has."""
    try:
        client = Client(state, actor())
    except NoDaemon:
        return _status_on_record(lab, state)
    now = {"daemon": client.url} | client.get("status", timeout=STATUS_TIMEOUT)
    last: list[dict[str, Any]] = []
    if not (now["runs"] or as_json):
        with suppress(LabdError):  # the status matters most when the record cannot be read
            last = client.get("runs?limit=1", timeout=STATUS_TIMEOUT)
    return Reply(now, overview(now, *last))


def _status_on_record(lab: Path | None, state: Path) -> Reply:
    source = lab_sources(state, lab, under_way=False)[0]
    if not (state / "labd.db").exists() or (source == LAB and not LAB.exists()):
        nothing = f"No labd is serving {state}, and it holds no bench to show. `labd serve` starts one."
        return Reply({"daemon": None}, nothing)

    from labd.cli.runs import STILL_ON, interruption_advice
    from labd.records.summary import headline
    from labd.service.control.offline import recorded_status
    from labd.store.store import existing_store

    now: dict[str, Any] = {"daemon": None} | recorded_status(lab_from(source), state)
    with existing_store(state) as store:
        last = [headline(run) for run in store.runs.newest(1)]
    begun = any(run["started"] for run in now["runs"])
    warnings = interruption_advice(state) if begun else []
    if not begun and left_on(state):
        warnings = [f"labd did not see the bench safe when it ended, so {STILL_ON}. Run `labd stop`."]
    return Reply(now, "\n\n".join([overview(now, *last), *warnings]))
