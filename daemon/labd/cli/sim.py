"""`labd sim`: the lab's instruments, simulated in real time for another process to drive."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import LAB, JsonOption, LabOption, SeedOption, show_result
from labd.config.lab import load_lab
from labd.core.errors import InputError
from labd.records import output
from labd.service.signals import ending_signals
from labd.service.simulation import served

MARK = "# Written by `labd sim`, and good only while that process runs.\n"


def sim(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The lab file to write.")],
    lab: LabOption = LAB,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Serve simulated instruments on ptys and loopback ports, and write a lab file that points at them."""
    loaded = load_lab(lab)
    if out.is_file() and out.stat().st_size and not out.read_bytes().startswith(MARK.encode()):
        raise InputError(f"{out} was not written by `labd sim`, so it is not overwritten; give --out another name")

    async def serve() -> None:
        with ending_signals() as signalled:
            async with served(loaded, seed) as (_, ports, text):
                output.write(out, (MARK + text.removeprefix(MARK)).encode(), force=True)
                lines = [f"  {name}: {port}" for name, port in ports.items()]
                hint = f"In another terminal, give labd `--lab {out}`. Ctrl-C ends the simulation."
                show_result(as_json, {"lab": str(out), "ports": ports}, "\n".join(["Serving:", *lines, hint]))
                await signalled

    asyncio.run(serve())
