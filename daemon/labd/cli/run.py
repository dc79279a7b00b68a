"""`labd run` and `labd serve`. Both host the same service: for one run in the foreground, or as a daemon."""

import asyncio
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labd.cli.common import (
    DAEMON_ADDRESS,
    LAB,
    CarryOn,
    ExperimentArgument,
    JsonOption,
    LabOption,
    Listen,
    More,
    SeedOption,
    SetOption,
    SimulateOption,
    StateOption,
    StationOption,
    TraceOption,
)
from labd.cli.runs import SIMULATION_OVER, print_summaries
from labd.config.lab import Lab, load_lab
from labd.core.errors import InputError
from labd.core.status import Status
from labd.experiment.experiment import Experiment
from labd.experiment.loading import load_experiment
from labd.experiment.options import Options
from labd.service import logs
from labd.service.control.client import actor
from labd.service.control.contact import read_contact
from labd.service.control.emergency import stop_what_was_left_on
from labd.service.hosting import hosted
from labd.service.service import Service
from labd.service.signals import ending_signals
from labd.service.unblocked import unblocked_stderr
from labd.store.folder import STATE
from labd.store.rows import Run

if TYPE_CHECKING:
    from labd.cli.live import Progress
    from labd.service.simulation import SimulatedBench

ANY_PORT = "127.0.0.1:0"
EXIT_HELD = 3
_NOBODY = "Exit at a hold, also on a terminal. With --simulate, a question that nobody answers runs out at once."
Unattended = Annotated[bool, typer.Option("--unattended", help=_NOBODY)]
_INCOMPLETE = "THE RECORD IS INCOMPLETE, so the next start may take up a run that has ended: {}."
_WHAT_NEXT = "Ctrl-C makes it safe and ends labd.\nIn another terminal: `labd submit FILE`, `status` or `page`."


def run(
    experiment: ExperimentArgument,
    lab: LabOption = LAB,
    state: StateOption = STATE,
    simulate: SimulateOption = False,
    unattended: Unattended = False,
    stations: StationOption = None,
    settings: SetOption = None,
    carry_on: CarryOn = None,
    more: More = None,
    seed: SeedOption = 0,
    listen: Listen = ANY_PORT,
    trace: TraceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run an experiment, or continue its unfinished run. Ctrl-C aborts it and makes the bench safe."""
    with _safe_if_it_fails(state, simulate):
        first, *beside = load_files(experiment, lab, stations, settings, carry_on, more)
        foreground(
            first,
            state,
            beside=beside,
            simulate=simulate,
            unattended=unattended,
            seed=seed,
            listen=listen,
            trace=trace,
            as_json=as_json,
        )


def serve(
    lab: LabOption = LAB,
    state: StateOption = STATE,
    listen: Listen = DAEMON_ADDRESS,
    simulate: SimulateOption = False,
    seed: SeedOption = 0,
    trace: TraceOption = None,
) -> None:
    """Run the daemon, which watches the bench and works through the queue. Unfinished runs go on at its next start."""
    with _safe_if_it_fails(state, simulate), unblocked_stderr():
        code = _serve(load_lab(lab), state, listen, simulate, seed, trace)
    raise typer.Exit(code)


@contextmanager
def _safe_if_it_fails(state: Path, simulate: bool) -> Iterator[None]:
    """A start that fails, for whatever reason, still switches off what an earlier labd may have left on."""
    try:
        yield
    except typer.Exit:
        raise
    except Exception as error:
        if not simulate and (report := stop_what_was_left_on(state)):
            unconfirmed = f"NOT CONFIRMED SAFE: {', '.join(report.unconfirmed)}. Switch off by hand."
            said = unconfirmed if report.unconfirmed else "They have confirmed the safe state."
            error.add_note(f"An earlier labd may have left instruments on, so they were sent the stop commands. {said}")
        raise


def _world(lab: Lab, seed: int, *, patient: bool = True) -> "SimulatedBench":
    from labd.service.simulation import SimulatedBench  # a real bench has no use for the simulators' memory

    world = SimulatedBench(lab, seed)
    world.patient = patient
    return world


def _progress(**options: bool) -> "Progress | None":
    """For a person at a terminal."""
    if not sys.stderr.isatty():
        return None
    from labd.cli.live import Progress

    return Progress(**options)


def _serve(loaded: Lab, state: Path, listen: str, simulate: bool, seed: int, trace: Path | None) -> int:
    progress = _progress(virtual=simulate, daemon=True)
    logs.configure(quiet=progress is not None)
    listener = progress.notice if progress else logs.log_event
    world = _world(loaded, seed) if simulate else None

    async def host() -> int:
        with ending_signals() as signalled:
            async with hosted(loaded, state, "daemon", listen, world, [listener], trace) as service:
                if progress and (contact := read_contact(state)):
                    progress.say(f"Watching {loaded.name}, at {contact.url}. {_WHAT_NEXT}")
                await signalled
        dangers = service.bench.tripping.dangers(loaded.instruments).values()
        if progress and not service.unconfirmed:
            state_of_it = (
                f"CHECK THE BENCH: {'; '.join(dangers)}. It is" if dangers else "The bench is in its safe state, and"
            )
            progress.say(f"{state_of_it} no longer watched.")
        if progress and (failure := service.bench.recorder.failure):
            progress.say(_INCOMPLETE.format(failure))
        return 1 if service.unconfirmed or dangers or service.bench.recorder.failure else 0

    return asyncio.run(host())


def load_files(
    experiment: Path,
    lab: Path,
    stations: list[str] | None = None,
    settings: list[str] | None = None,
    carry_on: str | None = None,
    more: int | None = None,
) -> list[Experiment]:
    """One for each station."""
    try:
        loaded, options = load_lab(lab), Options.typed(None, settings or (), carry_on, more)
        each_station = [options._replace(station=station) for station in dict.fromkeys(stations or ())]
        return [load_experiment(experiment, loaded, each) for each in each_station or [options]]
    except InputError as error:
        beside = experiment.parent / LAB
        if lab == LAB and os.access(beside, os.R_OK) and beside.resolve() != lab.resolve():
            error.add_note(f"If this experiment is for the lab file beside it, add `--lab {beside}`.")
        raise


def foreground(
    experiment: Experiment,
    state: Path,
    *,
    beside: Sequence[Experiment] = (),
    simulate: bool,
    unattended: bool = False,
    seed: int,
    listen: str = ANY_PORT,
    trace: Path | None = None,
    as_json: bool,
) -> None:
    """Carry out the run and print its outcome. Raises typer.Exit unless it was completed."""
    attended = sys.stderr.isatty() and not unattended
    progress = None if as_json else _progress(virtual=simulate)
    logs.configure(quiet=progress is not None)
    world = _world(experiment.lab, seed, patient=not unattended) if simulate else None

    async def host() -> int:
        listener = progress.notice if progress else logs.log_event
        with ending_signals() as signalled:
            async with hosted(experiment.lab, state, "one_run", listen, world, [listener], trace) as service:
                if signalled.done():
                    return 1
                runs = [await service.queue.continue_or_submit(each, actor(), seed) for each in (experiment, *beside)]
                watching = [asyncio.create_task(_wait_for_all(service, runs, until_held=not attended))]
                if progress:
                    if not simulate:
                        progress.say("Ctrl-C aborts the run. In another terminal: `labd status`, `pause` or `page`.")
                    watching.append(asyncio.create_task(progress.follow(service, runs[0])))
                endings: list[asyncio.Future[Any]] = [signalled, watching[0]]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                for task in watching:
                    task.cancel()
                await asyncio.wait(watching)
                for run in runs:
                    if signalled.done() and signalled.result().name == "SIGINT" and not run.status.ended:
                        await service.queue.abort(run, actor())
                remedies = {run.id: _remedies(service, run) for run in runs}
                await service.close()
                for run in runs:
                    unsafe = service.unconfirmed or service.bench.tripping.dangers(run.details.claims)
                    if not (run.status.ended or service.world or unsafe):
                        remedies[run.id].insert(0, "They have confirmed the safe state, and are no longer watched.")
                    if failure := service.bench.recorder.failure:
                        remedies[run.id].insert(0, _INCOMPLETE.format(failure))
                print_summaries(service.store, runs, as_json, remedies)
        if service.unconfirmed or service.bench.recorder.failure or any(run.details.troubled for run in runs):
            return 1
        codes = {Status.COMPLETED: 0, Status.HELD: 1 if signalled.done() else EXIT_HELD}
        return max(codes.get(run.status, 1) for run in runs)

    with unblocked_stderr():
        code = asyncio.run(host())
    if code:
        raise typer.Exit(code)


async def _wait_for_all(service: Service, runs: list[Run], *, until_held: bool) -> None:
    for run in runs:
        await service.queue.wait(run, until_held=until_held)


def _remedies(service: Service, run: Run) -> list[str]:
    """What a person has to do before anything can go on."""
    if service.world:
        return [] if run.status.ended else [SIMULATION_OVER]
    session, trip = service.bench.sessions.get(run.id), service.bench.trip
    remedies = [hold.remedy for hold in list(session.holds.values())] if session else []
    if trip:
        remedies.append(trip.remedy)
    remedies += [each.remedy for each in service.bench.needs.blocking(run.details.claims)]
    if not run.status.ended:
        remedies.append("The same `labd run` command continues this run.")
    return remedies
