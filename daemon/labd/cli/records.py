"""Commands that write a run's record out. They read the state folder, with or without a daemon."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import Reply, RunArgument, StateOption
from labd.core.errors import InputError
from labd.core.text import counted
from labd.records import output
from labd.records.export import export as write
from labd.records.outcome import named, three_lines
from labd.records.run_context import foremost
from labd.store.folder import STATE
from labd.store.store import existing_store

OutFile = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="By default it is named after the run.")]
OutFolder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="By default it is named after the run.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that are in the way.")]


def _html(out: Path) -> Path:
    if out.suffix.lower() in (".pdf", ".doc", ".docx"):
        raise InputError(f"this is written as HTML; use --out {out.with_suffix('.html')}, and print it from a browser")
    return out


def report(run: RunArgument = "last", out: OutFile = None, force: Force = False, state: StateOption = STATE) -> Reply:
    """Write a run's report as one HTML file."""
    from labd.records import report as documents  # slow to load, and large

    with existing_store(state) as store:
        found = store.run(run)
        out = _html(out or Path(f"{found.id}-report.html"))
        output.write(out, documents.report(store, found), force=force, mark=documents.generator("report", found))
        lines = three_lines(store, found)
    document = {"run": found.id, "simulated": found.simulated, "file": str(out), "outcome": lines}
    return Reply(document, "\n".join([*lines, f"Wrote {out}"]))


def export(
    run: RunArgument = "last",
    out: OutFolder = None,
    parquet: Annotated[bool, typer.Option("--parquet", help="Write each table as Parquet too.")] = False,
    force: Force = False,
    state: StateOption = STATE,
) -> Reply:
    """Write a run's readings, actions, trials and events as CSV, with its input files, as an RO-Crate."""
    with existing_store(state) as store:
        found = store.run(run)
        out = out or Path(f"{found.id}-export")
        files = write(store, found, out, parquet=parquet, force=force)
    lines = [f"Wrote {named(found)} to {out}"]
    lines += [f"  {name}" if rows is None else f"  {name:<18}{counted(rows, 'row')}" for name, rows in files.items()]
    lines += [] if found.status.ended else ["The run has not ended, so this is its record up to now."]
    lines += ["Raw readings of this run have been pruned."] if found.details.pruned else []
    listed = [{"path": name, "rows": rows} for name, rows in files.items()]
    document = {"run": found.id, "simulated": found.simulated, "folder": str(out), "files": listed}
    return Reply(document, "\n".join(lines))


def recipe(
    run: RunArgument = "last",
    out: OutFile = None,
    trial: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="Use this one, not the best.")
    ] = None,
    force: Force = False,
    state: StateOption = STATE,
) -> Reply:
    """Write a campaign's best trial as a recipe that repeats it with no LLM."""
    from labd.records import recipe as recipes

    with existing_store(state) as store:
        found = store.run(run)
        chosen = recipes.chosen_trial(store, found, trial)
    out = out or Path(f"{found.id}-recipe.yaml")
    output.write(out, recipes.recipe(found, chosen).encode(), force=force)
    document = {"run": found.id, "simulated": found.simulated, "file": str(out), "trial": chosen.number}
    document |= {"parameters": chosen.parameters, "results": chosen.results}
    return Reply(document, f"Wrote trial {chosen.number} of {named(found)}; `labd run {out}` repeats it")


def sign(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="By default the current or last one.")] = None,
    out: OutFile = None,
    force: Force = False,
    state: StateOption = STATE,
) -> Reply:
    """Write a door sign to print: what is running, its limits, whom to call and how to stop it."""
    from labd.records import report as documents  # slow to load, and large

    with existing_store(state) as store:
        found = store.run(run) if run else foremost(store, store.run("last").bench)
    assert found
    out = _html(out or Path(f"{found.id}-sign.html"))
    output.write(out, documents.sign(found), force=force, mark=documents.generator("sign", found))
    document = {"run": found.id, "simulated": found.simulated, "file": str(out)}
    return Reply(document, f"Wrote {out}; open it in a browser, and print it")
