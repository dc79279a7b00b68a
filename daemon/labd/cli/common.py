"""Options and output that the commands share. Nothing here may import anything heavy."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from labd.core.text import printable

LAB = Path("lab.yaml")
DAEMON_ADDRESS = "127.0.0.1:9410"

LabOption = Annotated[Path, typer.Option("--lab", envvar="LABD_LAB", metavar="FILE", help="The lab file.")]
StateOption = Annotated[Path, typer.Option("--state", envvar="LABD_STATE", metavar="DIR", help="The state folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its experiment's name.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seeds optimizer and simulation.")]
StationOption = Annotated[list[str] | None, typer.Option("--station", metavar="NAME", help="One run for each.")]
SetOption = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Fix a parameter.")]
CarryOn = Annotated[str | None, typer.Option(metavar="RUN", help="Go on from this finished campaign's trials.")]
More = Annotated[int | None, typer.Option(min=1, metavar="N", help="With --carry-on: so many steps.")]
SimulateOption = Annotated[bool, typer.Option("--simulate", help="Use a simulated bench, in virtual time.")]
TraceOption = Annotated[
    Path | None,
    typer.Option("--trace", envvar="LABD_TRACE", metavar="FILE", help="Record every byte to and from the instruments."),
]

_IF_OFFLINE = "Needed only if no daemon answers. By default ./lab.yaml, or else the one that labd last loaded."
OfflineLab = Annotated[Path | None, typer.Option("--lab", envvar="LABD_LAB", metavar="FILE", help=_IF_OFFLINE)]
Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve the page and API. Port 0 picks one.")]
ExperimentArgument = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment file.")]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as lines with aligned columns. Loading rich for this would make `labd status` a fifth slower."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


class Reply(NamedTuple):
    """What a command returns. `--json` prints the document; otherwise the text is printed."""

    document: Any
    text: str
    failed: bool = False  # exit with 1


def with_shared_options(command: Callable[..., Reply | None]) -> Callable[..., None]:
    """Add `--json` to a command that returns a Reply, and let one `--lab X --state Y` fit every command."""
    own = inspect.signature(command, eval_str=True)
    shared: dict[str, tuple[Any, Any]] = {"as_json": (JsonOption, False)} if own.return_annotation else {}
    if "state" in own.parameters:
        shared["lab"] = (Annotated[Path | None, typer.Option("--lab", hidden=True)], None)
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in shared.items()
        if name not in own.parameters
    ]

    @wraps(command)
    def call(**options: Any) -> None:
        if reply := command(**{name: options[name] for name in own.parameters}):
            show_result(options["as_json"], reply.document, reply.text)
            raise typer.Exit(int(reply.failed))

    call.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    return call


def show_result(as_json: bool, document: Any, text: str) -> None:
    typer.echo(json.dumps(document, indent=2) if as_json else printable(text))
