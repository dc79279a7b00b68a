"""The emergency stop. If a daemon answers, nothing heavy is imported; if none does, it works without the store."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from labd.core.errors import InputError, LabdError
from labd.service.control.client import Client, NoAnswer, NoDaemon
from labd.service.control.contact import LabCopy, in_use, lab_from, lab_sources, mark_stop, read_contact
from labd.store.folder import FolderInUse, locked

if TYPE_CHECKING:
    from labd.config.lab import Lab

SHORT_WAIT = 2.0  # s for each answer from the daemon, or for its lock to be released
CONFIRMING = 5.0  # s that the instruments then have to confirm the safe state


@dataclass
class Report:
    unconfirmed: list[str] = field(default_factory=list)
    tripped: bool = True
    daemon: bool = False  # whether a daemon did it
    ended: int | None = None  # the pid of the process that did not answer
    notes: list[str] = field(default_factory=list)


def emergency_stop(folder: Path, lab: Path | None, actor: str) -> Report:
    """Ask the daemon to stop, or else kill it and command the instruments. `lab` is the file that the user named."""
    if os.access(folder, os.F_OK) and not os.access(folder, os.X_OK):
        raise InputError(f"NOTHING WAS STOPPED: {folder} belongs to another user; run this command as that user")
    try:
        return Report(_ask_daemon(folder, actor), daemon=True)
    except LabdError:
        held, contact = in_use(folder), read_contact(folder)
    if held and contact and contact.virtual:
        return Report(tripped=False, ended=_kill_lock_holder(folder), notes=["Its simulated bench ended with it."])
    loaded, report = _lab_to_stop(lab_sources(folder, lab, under_way=held))
    # The mark comes first: systemd may start a new daemon the moment that the old one is gone.
    report.tripped = mark_stop(folder)
    report.ended = _kill_lock_holder(folder) if held else None
    if held and not report.ended and in_use(folder, unknown=False):
        report.notes.append(f"The process that holds {folder} could NOT be ended, and may drive the bench again.")
    return _stop_instruments(loaded, folder, report, actor)


def stop_without_trip(folder: Path, lab: Path | None) -> Report:
    """Make the bench safe after a daemon has exited. Its runs stay as they are, to be continued."""
    if not _wait_for(lambda: not in_use(folder, unknown=False)):
        raise LabdError(f"another labd is using {folder} and its bench; to stop it, run `labd stop` without --no-trip")
    loaded, report = _lab_to_stop(lab_sources(folder, lab, under_way=False))
    report.tripped = False
    return _stop_instruments(loaded, folder, report, None)


def _wait_for(condition: Callable[[], object], within: float = SHORT_WAIT) -> bool:
    deadline = time.monotonic() + within
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def _ask_daemon(folder: Path, actor: str) -> list[str]:
    _wait_for(lambda: read_contact(folder) or not in_use(folder))  # one that is just starting
    client = Client(folder, actor)
    with suppress(NoAnswer):
        return list(client.post("stop", timeout=SHORT_WAIT)["unconfirmed"])
    # A silent instrument also delays that answer. A daemon that is not hung shows the trip in its status meanwhile.
    unconfirmed: list[str] = []

    def all_confirmed() -> bool:
        status = client.get("status", timeout=SHORT_WAIT)
        if not status["trip"]:
            raise NoDaemon("it has not acted on the stop")
        unconfirmed[:] = [name for name, each in status["instruments"].items() if each["unconfirmed"]]
        return not unconfirmed

    _wait_for(all_confirmed, CONFIRMING)
    return unconfirmed


def _kill_lock_holder(folder: Path) -> int | None:
    """Kill the process that holds the folder's lock, and return its pid.

    The recorded pid may have been reused, so it only says where to look first. The proof is the open lock file.
    """
    import psutil

    lock, contact = os.path.realpath(folder / "lock"), read_contact(folder)
    for process in sorted(psutil.process_iter(), key=lambda each: contact is None or each.pid != contact.pid):
        with suppress(psutil.Error):
            # Only Linux gives the mode. A backup program that is reading the file is not labd.
            has_it = any(each.path == lock and getattr(each, "mode", "") != "r" for each in process.open_files())
            if has_it and process.pid != os.getpid():
                process.kill()  # a hung process would not act on SIGTERM
                _wait_for(lambda: not in_use(folder))
                return process.pid
    return None


def _lab_to_stop(sources: list[Path | LabCopy]) -> tuple["Lab", Report]:
    """The first lab that loads or, failing that, the instruments that can be read from one."""
    from labd.config.document import Document, read_text
    from labd.config.lab import Lab

    faults: list[str] = []
    for source in sources:
        try:
            return lab_from(source), Report(notes=[*faults, f"The instruments were those of {source}."])
        except InputError as error:
            faults.append(str(error))
    for source in sources:
        with suppress(InputError):
            document = Document(read_text(source) if isinstance(source, Path) else source.text, str(source))
            containers = document.data.get("containers")
            context = {"containers": list(containers) if isinstance(containers, dict) else []}
            lab = document.validate(Lab, context, ("containers", "instruments", "interlocks"))
            if lab.instruments:
                lab._document = document
                left_out = [name for name in document.data["instruments"] if name not in lab.instruments]
                notes = [f"{name} was sent nothing, since its entry in {source} cannot be read." for name in left_out]
                return lab, Report(left_out, notes=[*faults, *notes])
    raise InputError("\n".join(["NOTHING WAS STOPPED: no labd answers, and there is no lab file to go by.", *faults]))


def _stop_instruments(lab: "Lab", folder: Path, report: Report, actor: str | None) -> Report:
    """Make the instruments safe, and only then write the record. With no `actor`, the bench is not tripped."""
    import asyncio

    from labd.bench.offline_stop import make_safe

    with ExitStack() as stack:
        with suppress(LabdError):  # the lock keeps a daemon from starting meanwhile, but the stop goes on without it
            stack.enter_context(locked(folder))
        stop = asyncio.run(make_safe(lab))
    report.unconfirmed += stop.unconfirmed
    report.notes += stop.unconfirmed.values()
    # A partly read lab file would record wrong levels. Until it is corrected, the stop mark stands for the trip.
    if (actor or stop.alarms) and not lab.document.problems:
        from labd.service.control.offline import record_stop  # only now, since it takes long to load

        try:
            asyncio.run(record_stop(lab, folder, stop, actor))
            report.tripped = actor is not None
        except FolderInUse:
            pass  # a daemon has started, and finds the mark
        except (LabdError, OSError) as error:
            report.notes.append(f"The record could not be written: {error}")
    if actor and not report.tripped:
        report.notes.append("The bench is NOT tripped: a labd that starts now may continue an unfinished run.")
    return report
