"""Looking after the record: backup, restore, prune, delete and encrypt."""

import os
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import Reply, StateOption
from labd.core.errors import InputError
from labd.core.quantity import convert
from labd.core.text import local_time, printable
from labd.service.control.client import actor
from labd.service.control.contact import in_use
from labd.store import copying, pruning
from labd.store.erasing import erase
from labd.store.folder import STATE, locked
from labd.store.space import size, space
from labd.store.store import existing_store, require_record

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first. Without a terminal it never asks.")]


def backup(
    name: Annotated[str, typer.Argument(metavar="FILE", help="A new file, or a folder.")],
    state: StateOption = STATE,
) -> Reply:
    """Write a checked copy of the whole record. A daemon can go on running."""
    require_record(state)
    to = Path(name)
    if name.endswith(("/", os.sep)) and not to.is_dir():
        raise InputError(f"{name}: no such folder; make it first, or mount its disk")
    file = to / f"labd-{datetime.now().astimezone():%Y-%m-%d-%H%M%S}.db" if to.is_dir() else to
    copying.back_up(state, file)
    written = file.stat().st_size
    return Reply({"backup": str(file), "bytes": written}, f"Wrote and checked {file} ({size(written)}).")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `labd backup` wrote.")],
    state: StateOption = STATE,
) -> Reply:
    """Restore a backup. The present record is set aside, and the bench is tripped until you have checked it."""
    from labd.bench.trips import REFILL
    from labd.service.control import restore as restoring

    _need_no_daemon(state)
    done = restoring.restore(file, state, actor(), time.time())
    lines = [f"Restored {file}. Runs on record: {done.runs}."]
    lines += [f"Unfinished, and now ended: {', '.join(done.ended)}."] if done.ended else []
    lines += [f"The record that was there is in {done.replaced}."] if done.replaced else []
    lines.append(f"The bench is tripped: {restoring.REASON}.")
    lines.append(f"Look at the bench, and run `labd clear`. {REFILL}")
    document = {"runs": done.runs, "ended": done.ended, "replaced": done.replaced and str(done.replaced)}
    return Reply(document, "\n".join(lines))


def prune(
    thin_after: Annotated[
        str | None, typer.Option(metavar="AGE", help="Of readings older than this, keep only highs, lows and gaps.")
    ] = None,
    delete_after: Annotated[str | None, typer.Option(metavar="AGE", help="Delete readings older than this.")] = None,
    yes: YesOption = False,
    state: StateOption = STATE,
) -> Reply:
    """Thin or delete old readings. Runs, trials, results and the journal stay. A daemon can go on running."""
    thin, delete = _cutoff_time("--thin-after", thin_after), _cutoff_time("--delete-after", delete_after)
    if not (thin or delete):
        raise InputError("say what should go, such as --thin-after '30 days' or --delete-after '2 years'")
    with existing_store(state) as store:
        limits = {"thin": thin, "delete": delete}
        plans = [f"{verb} readings from before {local_time(at)}" for verb, at in limits.items() if at]
        _confirm(f"Permanently {' and '.join(plans)}?", yes)
        removed, pause = 0, pruning.BREATH if in_use(state) else 0
        for bench in store.benches():
            for count in pruning.prune(store, bench, thin_before=thin, delete_before=delete):
                removed += count
                time.sleep(pause)
    used = space(state).used
    return Reply({"removed": removed, "bytes": used}, f"Removed {removed} readings; the record is {size(used)}.")


def delete(
    run: Annotated[str, typer.Argument(metavar="RUN", help="Its id, or `last`.")],
    yes: YesOption = False,
    state: StateOption = STATE,
) -> Reply:
    """Delete one run with all that was recorded of it, and wipe it from the file."""
    require_record(state)
    _need_no_daemon(state)
    with locked(state), existing_store(state) as store:
        found = store.run(run)
        if run == found.name != found.id:
            raise InputError(f"name the run to delete by its id; the newest of {run} is {found.id}")
        _confirm(f"Delete {found.id} ({found.name}) for good?", yes)
        erase(store, found, time.time())
    return Reply({"deleted": found.id}, f"Deleted {found.id} ({found.name}). {_copies_remain(state)}")


def encrypt(state: StateOption = STATE) -> Reply:
    """Encrypt the record with the key in LABD_STORE_KEY, which every command needs from then on."""
    require_record(state)
    _need_no_daemon(state)
    with locked(state):
        copying.encrypt(state)
    text = f"The record is encrypted. Keep a copy of the key: there is no way in without it. {_copies_remain(state)}"
    return Reply({"encrypted": True}, text)


def _cutoff_time(option: str, age: str | None) -> float | None:
    if age is None:
        return None
    try:
        seconds = convert(age, "s")
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if seconds <= 0:
        raise InputError(f"{option}: expected an age above zero, such as '30 days'")
    return max(time.time() - seconds, 86400.0)


def _confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(question), abort=True, err=True)


def _need_no_daemon(state: Path) -> None:
    if in_use(state):
        raise InputError(f"a labd is using {state}; shut it down first, with Ctrl-C or `systemctl stop labd`")


def _copies_remain(state: Path) -> str:
    older = "".join(f", {folder}" for folder in sorted(state.glob("replaced-*")))
    return f"Earlier backups{older} and exports are as they were."
