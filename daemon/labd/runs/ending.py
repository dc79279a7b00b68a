"""Ending a run: the safe state, what is then seen of the bench, and what it leaves for a person."""

from contextlib import suppress
from dataclasses import asdict

from labd.bench.bench import Bench
from labd.core import events
from labd.core.errors import Aborted, StoreError, Tripped
from labd.core.question import SUBMISSION
from labd.core.secrets import scrub
from labd.core.status import Ending, Status
from labd.core.text import clip
from labd.store.rows import UNDER_WAY, Answer, Run


def set_status(bench: Bench, run: Run, status: Status, reason: str) -> None:
    reason = scrub(reason)
    changed, run.status, run.reason = (run.status, run.reason) != (status, reason), status, reason
    if changed:
        bench.recorder.save(bench.store.runs, run.id, run)
        bench.recorder.emit(events.StatusChanged(reason, run=run.id, status=status))


def ending_for(bench: Bench, error: Exception | None) -> Ending:
    stopped = isinstance(error, Tripped) and bench.trip and bench.trip.cause == "stop"
    if isinstance(error, Aborted) or stopped:
        return Ending(Status.ABORTED, str(error))
    if isinstance(error, StoreError):
        return Ending(Status.FAILED, f"the record cannot be written, so a restart may yet continue the run: {error}")
    return Ending(Status.FAILED, f"tripped: {error}" if isinstance(error, Tripped) else str(error))


async def end_run(bench: Bench, run: Run, ending: Ending, unconfirmed: list[str] | None = None) -> None:
    """Make the run's instruments safe, close whatever it left open, and record how it ended.

    On a bench that labd is not driving, `unconfirmed` is what an offline stop has found, if there was one.
    """
    store, recorder, session, details = bench.store, bench.recorder, bench.sessions.get(run.id), run.details
    details.ending = ending
    if unanswered := bench.questions.open.get(f"{run.id}{SUBMISSION}"):
        bench.questions.close(unanswered, "withdrawn")
    # A trip keeps every run from the whole bench, and is cleared by someone who has looked at all of it.
    if session and session.used and ending.status != Status.COMPLETED and not isinstance(session.over, Tripped):
        reason = f"run {run.id} {'was ' if ending.status == Status.ABORTED else ''}{ending.status} part-way"
        if need := bench.needs.add(session, f"{reason} ({clip(scrub(ending.reason), 200)})"):
            details.not_ready = need.names
    recorder.save(store.runs, run.id, run)
    silent = bench.tripping.silent if session and session.began_elsewhere else set()
    details.unobserved = bool(run.started) and unconfirmed is None and not bench.sessions.driving
    details.unconfirmed = [name for name in (*(unconfirmed or ()), *sorted(silent)) if name in details.claims]
    if session:
        details.unconfirmed += await bench.sessions.close(session)
    if run.started and bench.sessions.driving:
        _observe(bench, run)
    await recorder.try_sync()
    invented = any(Answer(**each).invented for each in (details.answers or {}).values())
    sound = not (details.unconfirmed or details.dangers or details.model_failure or invented)
    with suppress(StoreError):
        sound &= await _close_what_is_open(bench, run, ending.reason)
    run.ended, details.ending = bench.now(), None
    details.levels = {name: list(level) for name, level in bench.inventory.levels().items()}
    warning = f"; NOT confirmed safe: {', '.join(details.unconfirmed)}" if details.unconfirmed else ""
    set_status(bench, run, ending.status, ending.reason + warning)
    await recorder.try_sync()
    message = f"{run.name} {ending.status}: {run.reason}"
    recorder.emit(events.RunEnded(message, run=run.id, unconfirmed=details.unconfirmed, sound=sound, **asdict(ending)))
    await recorder.try_sync()


def _observe(bench: Bench, run: Run) -> None:
    """A heater can confirm that it is off and go on heating, so its temperature belongs to the outcome."""
    details, lab = run.details, bench.lab
    details.dangers = list(bench.tripping.dangers(details.claims).values())
    heaters = [name for name in lab.having("heater") if name in details.claims]
    channels = [lab.instruments[name].sensor or f"{name}.temperature" for name in heaters]
    details.temperatures = {channel: bench.channels.celsius(channel) for channel in channels}


async def _close_what_is_open(bench: Bench, run: Run, reason: str) -> bool:
    """Returns whether every trial was done, and got its conditions."""
    store, recorder, now = bench.store, bench.recorder, bench.now()
    trials = await recorder.read(lambda: store.trials.of_run(run.id))
    for trial in (each for each in trials if each.status in UNDER_WAY):
        trial.status, trial.reason, trial.results = "failed", f"the run ended: {reason}", {}
        trial.ended = trial.ended or now
        recorder.save(store.trials, (run.id, trial.number), trial)
    for entry in await recorder.read(lambda: store.journal.still_open(run.id)):
        entry.status, entry.message, entry.ended = "stopped", reason, now
        recorder.save(store.journal, entry.id, entry)
    return all(trial.sound for trial in trials)
