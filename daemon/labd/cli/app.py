"""The table of commands. Only the module of the one that is called is imported, so that `labd stop` starts at once."""

import ast
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import show_result, with_shared_options
from labd.core.errors import FileError, InputError, LabdError
from labd.core.pauses import spare_the_libraries
from labd.core.secrets import scrub
from labd.core.text import printable

# Heading in the help -> module of this package -> its commands, each a function of the same name.
COMMANDS = {
    "Start here": {"start": "demo init", "check": "check", "run": "run", "sim": "sim"},
    "The daemon": {
        "run": "serve",
        "daemon": "submit status",
        "run_control": "pause resume abort approve reject answer tell ack",
        "changes": "skip extend amend note",
    },
    "The bench": {"bench": "stop clear refill act", "commission": "ports", "calibrate": "calibrate"},
    "The record": {"runs": "runs show", "records": "report export recipe sign", "observe": "observe"},
    "Setting up": {
        "start": "schema",
        "access": "page mcp",
        "setup": "test-alert unit",
        "agent": "graph",
        "evaluate": "eval",
    },
    "Looking after the data": {"data": "backup restore prune delete encrypt"},
}


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"labd {version('labd')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Runs wet-lab experiments unattended. `labd demo` shows how, with no hardware."""


def _command(module: str, name: str, *, called: bool) -> Callable[..., None]:
    """The command's function. For the list in `labd --help`, a stand-in with its docstring, which imports nothing."""
    if called:
        return with_shared_options(getattr(import_module(f"labd.cli.{module}"), name))
    source = ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes())
    stand_in = lambda: None  # noqa: E731
    functions = {each.name: each for each in source.body if isinstance(each, ast.FunctionDef)}
    stand_in.__doc__ = ast.get_docstring(functions[name])
    return stand_in


def build(only: str = "") -> typer.Typer:
    """The application, holding just the command `only`. For any other name, one that lists all the commands."""
    table = [
        (name, module, heading)
        for heading, modules in COMMANDS.items()
        for module, names in modules.items()
        for name in names.split()
    ]
    app = typer.Typer(
        name="labd",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for name, module, heading in [row for row in table if row[0] == only] or table:
        app.command(name, rich_help_panel=heading)(_command(module, name.replace("-", "_"), called=name == only))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. It never returns: the exit code leaves as SystemExit."""
    if arguments is None:  # the process is labd's own
        arguments = sys.argv[1:]
        spare_the_libraries()
        # pydantic would look through every installed package for them, and they would see every file and prompt.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):  # on Windows a pipe would get a code page, which has no Δ
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors=errors)
    try:
        if arguments and (option := arguments[0].partition("=")[0]) in ("--lab", "--state", "--json"):
            raise InputError(f"{option} comes after the command, as in `labd status {option} ...`")
        build(*arguments[:1])(list(arguments), prog_name="labd")
    except LabdError as error:
        _explain(error, as_json="--json" in arguments)
        sys.exit(error.exit_code)


def _explain(error: LabdError, *, as_json: bool) -> None:
    message = scrub("\n".join([str(error), *getattr(error, "__notes__", ())]))
    typer.echo(printable(message), err=True)
    if as_json:
        found = error.problems if isinstance(error, FileError) else []
        problems = [vars(each) | {"message": scrub(each.message)} for each in found]
        show_result(True, {"ok": False, "error": {"code": error.code, "message": message}, "problems": problems}, "")
