"""The emergency stop. If a daemon answers, nothing heavy is imported; if none does, it works without the store."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labd.core.errors import InputError, LabdError
from labd.service.control.client import Client, NoAnswer, NoDaemon
from labd.service.control.contact import LabCopy, in_use, lab_from, lab_sources, last_lab_copy, read_contact
from labd.service.control.left_on import departed_from, left_on, note_left_on
from labd.service.control.patience import PATIENCE, within
from labd.store.folder import FolderInUse, locked
from labd.store.marks import STOPPED, Marks

if TYPE_CHECKING:
    from labd.bench.offline_stop import OfflineStop
    from labd.config.lab import Lab

SHORT_WAIT = 2.0  # s for each answer from the daemon, or for its lock to be released
CONFIRMING = 5.0  # s that the instruments then have to confirm the safe state
RECORDING = 8.0  # s that the record then has


@dataclass
class Report:
    unconfirmed: list[str] = field(default_factory=list)
    tripped: bool = True  # and a restart will find it so
    daemon: bool = False  # whether a daemon did it
    ended: int | None = None  # the pid of the process that did not answer
    notes: list[str] = field(default_factory=list)
    dangers: list[str] = field(default_factory=list)  # about heaters that go on heating
    virtual: bool = False  # the bench was simulated in the daemon, and has ended with it
    stuck: bool = False  # a thread hangs on the disk, and would keep this process from ending


def emergency_stop(folder: Path, lab: Path | None, actor: str) -> Report:
    """Ask the daemon to stop, or else kill it and command the instruments. `lab` is the file that the user named."""
    if within(PATIENCE, lambda: os.access(folder, os.F_OK) and not os.access(folder, os.X_OK), False):
        raise InputError(f"NOTHING WAS STOPPED: {folder} belongs to another user; run this command as that user")
    with suppress(LabdError):
        return _ask_daemon(folder, actor)
    held, contact = within(PATIENCE, lambda: in_use(folder), True), within(PATIENCE, lambda: read_contact(folder), None)
    if held and contact and contact.virtual:
        return Report(
            tripped=False, virtual=True, ended=_kill_lock_holder(folder), notes=["Its simulated bench ended with it."]
        )
    loaded, report = _lab_to_stop(_sources(folder, lab, under_way=held))
    # The mark comes first, if the disk is quick: systemd may start a new daemon the moment that the old one is gone.
    report.tripped = within(PATIENCE / 4, lambda: _leave_marks(folder, loaded, actor), False)
    report.ended = _kill_lock_holder(folder) if held else None
    if held and not report.ended and within(PATIENCE, lambda: in_use(folder, unknown=False), False):
        report.notes.append(f"The process that holds {folder} could NOT be ended, and may drive the bench again.")
    return _stop_instruments(loaded, folder, report, actor)


def stop_without_trip(folder: Path, lab: Path | None) -> Report:
    """Make the bench safe after a daemon has exited. Its runs stay as they are, to be continued."""
    if not within(SHORT_WAIT + PATIENCE, lambda: _wait_for(lambda: not in_use(folder, unknown=False)), True):
        raise LabdError(f"another labd is using {folder} and its bench; to stop it, run `labd stop` without --no-trip")
    loaded, report = _lab_to_stop(_sources(folder, lab, under_way=False))
    report.tripped = False
    return _stop_instruments(loaded, folder, report, None)


def stop_what_was_left_on(folder: Path) -> Report | None:
    """For a start that has failed. None if no earlier labd has left anything on, or if one is still running."""
    import psutil

    try:
        entries, contact = left_on(folder), read_contact(folder)
        alive = bool(contact and contact.pid != os.getpid() and psutil.pid_exists(contact.pid))
        if not entries or in_use(folder, unknown=alive):
            return None
        loaded, report = _lab_to_stop([entries[-1][0]])
    except InputError:
        return None
    report.tripped = False
    return _stop_instruments(loaded, folder, report, None)


def _leave_marks(folder: Path, lab: "Lab", actor: str) -> bool:
    """A real bench that was driven last is tripped too, if the lab file at hand is a simulated one's."""
    from labd.bench.naming import bench_name

    text = f"stop emergency stop by {actor}"
    marked = Marks(folder, bench_name(lab)).put(STOPPED, text)
    if lab.simulated and (last := last_lab_copy(folder)) and not last.simulated_bench:
        return Marks(folder).put(STOPPED, text) and marked
    return marked


def _sources(folder: Path, lab: Path | None, *, under_way: bool) -> list[Path | LabCopy]:
    only_the_file: list[Path | LabCopy] = [lab or Path("lab.yaml")]
    return within(PATIENCE, lambda: lab_sources(folder, lab, under_way=under_way), only_the_file)


def _wait_for(condition: Callable[[], object], seconds: float = SHORT_WAIT) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def _ask_daemon(folder: Path, actor: str) -> Report:
    def find() -> Client:
        _wait_for(lambda: read_contact(folder) or not in_use(folder))  # one that is just starting
        return Client(folder, actor)

    if (client := within(SHORT_WAIT + 2 * PATIENCE, find, None)) is None:
        raise NoDaemon("the state folder does not answer")
    with suppress(NoAnswer):
        said = client.post("stop", timeout=SHORT_WAIT)
        return Report(said["unconfirmed"], said.get("lasting", True), daemon=True, dangers=said.get("dangers", []))
    # A silent instrument also delays that answer. A daemon that is not hung shows the trip in its status meanwhile.
    report = Report(daemon=True)

    def all_confirmed() -> bool:
        status = client.get("status", timeout=SHORT_WAIT)
        if not status["trip"]:
            raise NoDaemon("it has not acted on the stop")
        instruments = status["instruments"]
        report.unconfirmed = [name for name, each in instruments.items() if each["unconfirmed"]]
        report.dangers = [each["danger"] for each in instruments.values() if each.get("danger")]
        report.tripped = status.get("trip_lasts", True)
        confirmed = not report.unconfirmed
        report.unconfirmed += status.get("departed", [])
        return confirmed

    _wait_for(all_confirmed, CONFIRMING)
    return report


def _kill_lock_holder(folder: Path) -> int | None:
    """Kill the process that holds the folder's lock, and return its pid.

    The recorded pid may have been reused, so it only says where to look first. The proof is the open lock file.
    """
    import psutil

    def kill() -> int | None:
        lock, contact = os.path.realpath(folder / "lock"), within(PATIENCE, lambda: read_contact(folder), None)
        for process in sorted(psutil.process_iter(), key=lambda each: contact is None or each.pid != contact.pid):
            with suppress(psutil.Error):
                # Only Linux gives the mode. A backup program that is reading the file is not labd.
                has_it = any(each.path == lock and getattr(each, "mode", "") != "r" for each in process.open_files())
                if has_it and process.pid != os.getpid():
                    process.kill()  # a hung process would not act on SIGTERM
                    return process.pid
        return None

    if pid := within(CONFIRMING, kill, None):
        within(SHORT_WAIT, lambda: _wait_for(lambda: not in_use(folder)), None)
    return pid


def _lab_to_stop(sources: list[Path | LabCopy]) -> tuple["Lab", Report]:
    """The first lab that loads or, failing that, the instruments that can be read from one."""
    from labd.config.document import Document, read_text
    from labd.config.lab import lab_as_far_as_it_reads

    faults: list[str] = []
    for source in sources:
        try:
            lab = lab_from(source, sound=[each.text for each in sources if isinstance(each, LabCopy)])
            return lab, Report(notes=[*faults, f"The instruments were those of {source}."])
        except InputError as error:
            faults.append(str(error))
    for source in sources:
        with suppress(InputError):
            document = Document(read_text(source) if isinstance(source, Path) else source.text, str(source))
            if (lab := lab_as_far_as_it_reads(document)).instruments:
                left_out = [name for name in document.data["instruments"] if name not in lab.instruments]
                notes = [f"{name} was sent nothing, since its entry in {source} cannot be read." for name in left_out]
                return lab, Report(left_out, notes=[*faults, *notes])
    raise InputError("\n".join(["NOTHING WAS STOPPED: no labd answers, and there is no lab file to go by.", *faults]))


def _stop_instruments(lab: "Lab", folder: Path, report: Report, actor: str | None) -> Report:
    """Make the instruments safe, and only then write the record. With no `actor`, the bench is not tripped."""
    from labd.bench.offline_stop import make_safe
    from labd.bench.runtime.tasks import run_drivers

    departed: dict[str, Any] = within(SHORT_WAIT, lambda: departed_from(lab, folder), {})
    configs = lab.instruments | departed
    if departed:
        report.notes.append(f"Also {', '.join(departed)}, which an earlier labd may have left on.")
    with ExitStack() as stack:
        with suppress(LabdError):  # the lock keeps a daemon from starting meanwhile, but the stop goes on without it
            within(PATIENCE / 4, lambda: stack.enter_context(locked(folder, 0.1)), None)
        stop = run_drivers(make_safe(configs))
    report.unconfirmed += stop.unconfirmed
    report.notes += stop.unconfirmed.values()
    # A partly read lab file would record wrong levels. Until it is corrected, the mark stands for the trip.
    if not lab.document.problems:
        _record(lab, folder, stop, report, actor)
    return report


def _record(lab: "Lab", folder: Path, stop: "OfflineStop", report: Report, actor: str | None) -> None:
    import asyncio

    def cross_off() -> None:
        with locked(folder, 0.1):  # or a daemon has started, and what it has noted must stand
            if left_on(folder):
                note_left_on(folder, lab, stop.unconfirmed)

    def write() -> str:
        try:
            asyncio.run(record_stop(lab, folder, stop, actor))
        except FolderInUse:
            return ""  # a daemon has started, and finds the mark
        except (LabdError, OSError) as error:
            return f"The record could not be written: {error}"
        report.tripped = actor is not None
        return ""

    with suppress(LabdError):
        within(PATIENCE, cross_off, None)
    if actor or stop.alarms:
        from labd.service.control.offline import record_stop  # only now, since it takes long to load

        trouble = within(RECORDING, write, None)
        report.stuck = trouble is None
        report.notes += ["The record could not be written: the disk does not answer."] if report.stuck else []
        report.notes += [trouble] if trouble else []
