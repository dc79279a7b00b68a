"""Commands that change a run while it is under way, or add to its record."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.common import Reply, StateOption
from labd.cli.run_control import Run, steer
from labd.core.errors import InputError
from labd.core.text import printable
from labd.service.control.client import Client, NoDaemon, actor, read_to_send, segment, with_query
from labd.store.folder import STATE

Loop = Annotated[bool, typer.Option("--loop", help="The loop round the present action, and not that action.")]


def _change(verb: str, run: str | None, state: Path, loop: bool, **body: Any) -> Reply:
    done = steer(verb, run, state, **body, action="loop" if loop else None)
    return Reply(done, f"{done['message']}.")


def skip(run: Run = None, loop: Loop = False, state: StateOption = STATE) -> Reply:
    """End the present wait, ramp or loop now, as a success."""
    return _change("skip", run, state, loop)


def extend(
    words: Annotated[list[str], typer.Argument(metavar="[RUN] TIME")], loop: Loop = False, state: StateOption = STATE
) -> Reply:
    """Give the present wait, ramp or loop longer: labd extend "30 min"."""
    run = words[0] if len(words) > 1 and not words[0].replace(".", "").isdigit() else None
    return _change("extend", run, state, loop, by=" ".join(words[1:] if run else words))


def amend(
    words: Annotated[list[str], typer.Argument(metavar="[RUN] FILE")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, at a terminal.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check it, and show the difference.")] = False,
    state: StateOption = STATE,
) -> Reply:
    """Replace what a run has not begun with what the file says now. The difference is shown first."""
    if len(words) > 2:
        raise InputError("give the file, after the run if several are under way")
    client, file = Client(state, actor()), Path(words[-1])
    text, run = read_to_send(file), segment(words[0] if len(words) == 2 else "current")

    def send(**query: bool) -> Any:
        return client.post(with_query(f"runs/{run}/amend", {"file": file.resolve(), **query}), text)

    found = send(check_only=True)
    if check or not found["difference"]:
        return Reply(found, found["difference"] or "The file is as the run has it.")
    typer.echo(printable(found["difference"]), err=True)
    if sys.stdin.isatty() and not yes and not typer.confirm("Amend the run?", err=True):
        return Reply(found, "Nothing was changed.", failed=True)
    return Reply(send(), "Amended.")


def note(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    state: StateOption = STATE,
) -> Reply:
    """Put a remark on a run's record, also after it has ended: labd note r3 "the flask was cloudy"."""
    try:
        done = Client(state, actor()).post(f"runs/{segment(run)}/note", {"text": text})
    except NoDaemon:
        from labd.core.events import remark
        from labd.core.secrets import scrub
        from labd.store.store import existing_store

        with existing_store(state) as store:
            found = store.run(run)
            event = remark(found.id, actor(), scrub(text))
            event.at = max(time.time(), found.ended or 0.0)  # a simulated run's clock may be ahead
            store.events.save(found.bench, event)
        done = {"message": f"Noted for {found.id}"}
    return Reply(done, f"{done['message']}.")
