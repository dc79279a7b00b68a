"""`labd run`: one run in the foreground, on the same service that the daemon hosts."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labd.cli.common import (
    LAB,
    STATE,
    JsonOption,
    LabOption,
    SeedOption,
    SimulateOption,
    StateOption,
    TraceOption,
    actor,
    load_files,
)
from labd.core.status import Status

if TYPE_CHECKING:
    from labd.experiment.experiment import Experiment
    from labd.service.service import Service
    from labd.store.rows import Run

ANY_PORT = "127.0.0.1:0"
HELD = 3  # exit code


def run(
    experiment: Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment file.", show_default=False)],
    lab: LabOption = LAB,
    state: StateOption = STATE,
    simulate: SimulateOption = False,
    seed: SeedOption = 0,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="For the page, the API and /metrics.")] = ANY_PORT,
    trace: TraceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run an experiment, or continue its unfinished run. Ctrl-C aborts it and makes the bench safe."""
    loaded = load_files(experiment, lab)
    raise typer.Exit(
        foreground(loaded, state, simulate=simulate, seed=seed, listen=listen, trace=trace, as_json=as_json)
    )


def foreground(
    experiment: "Experiment",
    state: Path,
    *,
    simulate: bool,
    seed: int,
    listen: str = ANY_PORT,
    trace: Path | None = None,
    as_json: bool,
) -> int:
    """Carry out the run, and print what it came to. Returns the exit code."""
    import asyncio

    from labd.cli.live import Progress
    from labd.cli.runs import print_summary
    from labd.service import logs
    from labd.service.hosting import hosted
    from labd.service.signals import ending_signals
    from labd.service.simulation import SimulatedBench

    attended = sys.stderr.isatty()
    progress = Progress(virtual=simulate) if attended and not as_json else None
    logs.configure(quiet=progress is not None)
    world = SimulatedBench(experiment.lab, seed) if simulate else None

    async def host() -> int:
        listener = progress.notice if progress else logs.log_event
        with ending_signals() as signalled:
            async with hosted(experiment.lab, state, "one_run", listen, world, [listener], trace) as service:
                if signalled.done():
                    return 1
                run = await service.queue.continue_or_submit(experiment, actor(), seed)
                watching = [asyncio.create_task(service.queue.wait(run, until_held=not attended))]
                if progress:
                    if not simulate:
                        progress.say("Ctrl-C aborts the run. In another terminal: `labd status`, `pause` or `page`.")
                    watching.append(asyncio.create_task(progress.follow(service, run)))
                endings: list[asyncio.Future[Any]] = [signalled, watching[0]]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                for task in watching:
                    task.cancel()
                await asyncio.wait(watching)
                if signalled.done() and signalled.result().name == "SIGINT" and not run.status.ended:
                    await service.queue.abort(run, actor())
                remedies = _remedies(service, run)
                await service.close()
                print_summary(service.store, run, as_json, remedies)
        if service.unconfirmed or run.details.unconfirmed:
            return 1
        return {Status.COMPLETED: 0, Status.HELD: 1 if signalled.done() else HELD}.get(run.status, 1)

    return asyncio.run(host())


def _remedies(service: "Service", run: "Run") -> list[str]:
    """What a person has to do before anything can go on."""
    from labd.cli.runs import SIMULATION_OVER

    if service.world:
        return [] if run.status.ended else [SIMULATION_OVER]
    session, trip = service.bench.sessions.get(run.id), service.bench.trip
    remedies = [hold.remedy for hold in list(session.holds.values())] if session else []
    if trip:
        remedies.append(trip.remedy)
    if not run.status.ended:
        remedies.append("The same `labd run` command continues this run.")
    return remedies
