"""Options of the commands that talk to a daemon."""

from pathlib import Path
from typing import Annotated

import typer

OfflineLab = Annotated[
    Path | None,
    typer.Option(
        "--lab",
        envvar="LABD_LAB",
        metavar="FILE",
        help="Needed only if no daemon answers. By default ./lab.yaml, or else the one that labd last loaded.",
    ),
]
# The daemon has its own lab. The option is taken all the same, so that one `--lab X --state Y` fits every command.
UnusedLab = Annotated[Path | None, typer.Option("--lab", hidden=True)]
