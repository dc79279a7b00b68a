"""Options and output that the commands share. Nothing here may import anything heavy."""

import getpass
import json
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import platformdirs
import typer

from labd.core.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from labd.experiment.experiment import Experiment

LAB = Path("lab.yaml")
STATE = platformdirs.user_state_path("labd", appauthor=False)

LabOption = Annotated[Path, typer.Option("--lab", envvar="LABD_LAB", metavar="FILE", help="The lab file.")]
StateOption = Annotated[Path, typer.Option("--state", envvar="LABD_STATE", metavar="DIR", help="The state folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its experiment's name.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For the optimizer and simulation.")]
SimulateOption = Annotated[bool, typer.Option("--simulate", help="Use a simulated bench, in virtual time.")]
TraceOption = Annotated[
    Path | None,
    typer.Option("--trace", envvar="LABD_TRACE", metavar="FILE", help="Record every byte to and from the instruments."),
]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a file, a model or an instrument, with nothing left that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def actor() -> str:
    """Who is typing, for the record."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a user id with no name, as in a container
        return "operator"


def local_time(utc: float) -> str:
    return f"{datetime.fromtimestamp(utc, UTC).astimezone():%Y-%m-%d %H:%M:%S}"


def show_result(as_json: bool, document: Any, text: str) -> None:
    typer.echo(json.dumps(document, indent=2) if as_json else printable(text))


def load_files(experiment: Path, lab: Path) -> "Experiment":
    from labd.config.lab import load_lab
    from labd.experiment.loading import load_experiment

    try:
        return load_experiment(experiment, load_lab(lab))
    except InputError as error:
        beside = experiment.parent / LAB
        if lab == LAB and os.access(beside, os.R_OK) and beside.resolve() != lab.resolve():
            error.add_note(f"If this experiment is for the lab file beside it, add `--lab {beside}`.")
        raise


def console() -> "Console":
    """For tables. It reads no markup, so text stays text."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
