"""`labd runs` and `labd show`: the record, read with or without a daemon."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from labd.cli.agent import show_step
from labd.cli.common import JsonOption, RunArgument, StateOption, show_result
from labd.core.events import INCIDENTS, Note, Verdict
from labd.core.text import figure, local_time, printable, shown
from labd.core.units import unit
from labd.records.effects import Effects, effects, lack_of_fit_text
from labd.records.run_context import file_data
from labd.records.summary import headline, summarise
from labd.service.control.contact import in_use, read_contact
from labd.store.folder import STATE
from labd.store.rows import Run
from labd.store.store import Store, existing_store, store_if_any

MAX_ROWS = 60  # in a table of trials, steps or events; `--json` has them all
STILL_ON = "HEATERS MAY STILL BE ON, and so may any pump, gas or other output"
SIMULATION_OVER = "This run cannot be continued: the bench of `--simulate` ends with its labd. Run it afresh."


def runs(
    state: StateOption = STATE,
    limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many of the newest.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List the runs on record."""
    with store_if_any(state) as store:
        found = [headline(run) for run in reversed(store.runs.newest(limit))] if store else []
    if as_json or not found:
        return show_result(as_json, found, f"No runs yet in {state}. `labd demo` makes one.")
    interrupted = bool(interruption_advice(state))
    rows = [
        (
            each["run"],
            each["name"] + (" (simulated)" if each["simulated"] else ""),
            local_time(each["started"]) if each["started"] else "",
            "optimizer (the model failed)" if "model_failure" in each else each["decider"],
            "interrupted" if interrupted and each["started"] and not each["ended"] else each["status"],
            each["reason"],
        )
        for each in found
    ]
    return _print(_table(("run", "experiment", "started", "decider", "status", "reason"), rows))


def show(
    run: RunArgument = "last",
    step: Annotated[int | None, typer.Option(metavar="N", help="This step's state, prompt and reply.")] = None,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Show a run's outcome, with its trials and what went wrong."""
    with existing_store(state) as store:
        found = store.run(run)
        if step is None:
            print_summary(store, found, as_json, _remedies(found, state), with_events=True)
        else:
            show_step(store, found, step, as_json)


def _remedies(run: Run, state: Path) -> list[str]:
    if not (run.started and not run.ended and (remedies := interruption_advice(state))):
        return []
    virtual = run.simulated and "simulated" not in file_data(run.lab)  # `labd sim` writes that key, and outlasts labd
    return [SIMULATION_OVER] if virtual else remedies


def interruption_advice(state: Path) -> list[str]:
    """What to tell the user about an unfinished run. Empty while a labd is running."""
    if in_use(state):
        return []
    contact = read_contact(state)  # only a labd that was killed leaves one
    how = f"was killed or lost power, so {STILL_ON}" if contact and not contact.virtual else "was shut down"
    return [
        f"INTERRUPTED: labd {how}.\n"
        "`labd serve`, or the same `labd run`, continues the run; `labd stop` ends it and makes the bench safe."
    ]


def print_summary(
    store: Store, run: Run, as_json: bool, remedies: Sequence[str] = (), *, with_events: bool = False
) -> None:
    summary: dict[str, Any] = summarise(store, run) | {"remedies": list(remedies)}
    if as_json:
        return show_result(True, summary, "")
    if summary["trials"]:
        _print(_trials(summary, ranked=bool(run.details.goal)), "")
        for name, found in effects(run, store.trials.of_run(run.id)).items():
            _print(_effects(name, run.details.units[name], found), f"{lack_of_fit_text(found).capitalize()}.", "")
    elif steps := list(store.steps.newest(run.id, MAX_ROWS))[::-1]:
        _print(_table(("step", "observed"), [(each.number, "\n".join(each.observations)) for each in steps]), "")
    if (shared := summary.get("shared")) and (best := shared["best"]):
        given, units = best["parameters"] | best["results"], summary["units"]
        values = ", ".join(f"{name} = {shown(value)} {units[name]}".strip() for name, value in given.items())
        where = f"Best of {len(shared['trials'])} trials on all benches: {best['sample']} on {best['bench']}"
        typer.echo(printable(f"{where}, with {values}.\n"))
    if events := list(store.events.during(run, [Verdict, Note, *INCIDENTS] if with_events else [Verdict], MAX_ROWS)):
        rows = [(local_time(each.at), each.kind, each.message) for each in events]
        _print(_table(("time", "event", ""), rows) if with_events else printable(events[-1].message), "")
    return typer.echo(printable("\n".join([*summary["outcome"], *remedies])))


def _trials(summary: dict[str, Any], *, ranked: bool) -> Table:
    trials, units, best = summary["trials"], summary["units"], summary["best"] and summary["best"]["trial"]
    listed = [
        each
        for each in trials
        if each["trial"] in (best, *summary.get("front", ())) or each["trial"] > trials[-1]["trial"] - MAX_ROWS
    ]
    names = list(dict.fromkeys(name for part in ("parameters", "results") for each in listed for name in each[part]))

    def row(trial: dict[str, Any]) -> list[str]:
        values = [(trial["parameters"] | trial["results"]).get(name, "") for name in names]
        notes = [
            "best" if ranked and trial["trial"] == best and len(trials) > 1 else "",
            "front" if trial["trial"] in summary.get("front", ()) else "",
            f"repeat of {trial['repeats']}" if "repeats" in trial else "",
            "" if trial["status"] == "done" else trial["status"],
            trial["reason"],
            "disturbed" if trial["disturbed"] else "",
        ]
        cells = [value if isinstance(value, str) else figure(value) for value in values]
        return [trial["trial"], trial["decider"], *cells, "; ".join(filter(None, notes))]

    heads = [f"{name} ({units[name]})" if units.get(name) else name for name in names]
    return _table(("trial", "decider", *heads, ""), [row(each) for each in listed])


def _effects(name: str, of: str, found: Effects) -> Table:
    rows = [
        (
            term,
            figure(each.effect),
            *("" if one is None else f"{one:.2g}" for one in (each.error, each.p)),
            ", ".join(each.aliases),
        )
        for term, each in found.terms.items()
    ]
    rows += [(term, "cannot tell", "", "", "") for term in found.unknown[:MAX_ROWS]]
    return _table(
        ("term", f"effect on {name}{f' ({unit(of).difference.text})' if of else ''}", "error", "p", "includes"), rows
    )


def _print(*things: object) -> None:
    """Print with rich's markup off, so that brackets in a user's text stay as they are."""
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(*things)


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    table = Table(*(Column(printable(head), overflow="fold") for head in heads), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    return table


def print_summaries(store: Store, runs: Sequence[Run], as_json: bool, remedies: Mapping[str, list[str]] = {}) -> None:
    """For runs side by side, `--json` has a list under `runs`."""
    if as_json and len(runs) > 1:
        summaries = [summarise(store, run) | {"remedies": remedies.get(run.id, [])} for run in runs]
        return show_result(True, {"runs": summaries}, "")
    for run in runs:
        print_summary(store, run, as_json, remedies.get(run.id, []))
    return None
