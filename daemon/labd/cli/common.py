"""Options and output that the commands share. Nothing here may import anything heavy."""

import getpass
import json
import re
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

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

_IF_OFFLINE = "Needed only if no daemon answers. By default ./lab.yaml, or else the one that labd last loaded."
OfflineLab = Annotated[Path | None, typer.Option("--lab", envvar="LABD_LAB", metavar="FILE", help=_IF_OFFLINE)]
# The daemon has its own lab. The option is taken all the same, so that one `--lab X --state Y` fits every command.
UnusedLab = Annotated[Path | None, typer.Option("--lab", hidden=True)]
ExperimentArgument = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment file.")]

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


def show_result(as_json: bool, document: Any, text: str) -> None:
    typer.echo(json.dumps(document, indent=2) if as_json else printable(text))
