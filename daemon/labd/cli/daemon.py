"""`labd serve`, and the two commands that are used with it most."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import LAB, STATE, LabOption, SeedOption, SimulateOption, StateOption


def serve(
    lab: LabOption = LAB,
    state: StateOption = STATE,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Port 0 takes any that is free.")] = "127.0.0.1:9410",
    simulate: SimulateOption = False,
    seed: SeedOption = 0,
) -> None:
    """Run the daemon, which watches the bench and works through the queue. Unfinished runs go on at its next start."""
    import asyncio

    from labd.config.lab import load_lab
    from labd.service import logs
    from labd.service.hosting import hosted
    from labd.service.signals import ending_signals
    from labd.service.simulation import SimulatedBench

    loaded = load_lab(lab)
    logs.configure()
    world = SimulatedBench(loaded, seed) if simulate else None

    async def host() -> int:
        with ending_signals() as signalled:
            async with hosted(loaded, state, "daemon", listen, world, [logs.log_event]) as service:
                await signalled
        return 1 if service.unconfirmed else 0

    raise typer.Exit(asyncio.run(host()))
