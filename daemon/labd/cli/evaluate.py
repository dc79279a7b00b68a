"""`labd eval`: how well an LLM does on the simulated bench, before it is given a real one."""

import asyncio
import statistics
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.common import LAB, Reply, columns
from labd.cli.start import BaseUrlOption, ModelLab, ModelOption, model_section
from labd.core.errors import InputError, NotFound
from labd.core.text import printable
from labd.evaluation.scoring import Score, score
from labd.evaluation.tasks import TASKS
from labd.service import logs

_PRICE = "What a million tokens cost, in and out."


def eval(
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    lab: ModelLab = LAB,
    task: Annotated[list[str] | None, typer.Option(metavar="NAME", help=f"Only this: {', '.join(TASKS)}.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Runs of each task.")] = 3,
    price: Annotated[tuple[float, float] | None, typer.Option(min=0, metavar="IN OUT", help=_PRICE)] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep each run's state folder here.")] = None,
) -> Reply:
    """Score an LLM on seeded tasks on the simulated bench, against what is true there."""
    if not (section := model_section(lab, model, base_url)):
        raise InputError("name the LLM: --model NAME --base-url URL, or --lab with a file that has `model:`")
    if unknown := [name for name in task or () if name not in TASKS]:
        raise NotFound("task", unknown[0], TASKS)
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder; choose another for --out")
    logs.configure(quiet=True)
    section.pop("documents", None)  # every lab is scored alike
    scores: dict[str, list[Score]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, seed in ((name, seed) for name in dict.fromkeys(task or TASKS) for seed in range(seeds)):
            one = asyncio.run(score(name, seed, section, (out or Path(scratch)) / f"{name}-{seed}"))
            scores.setdefault(name, []).append(one)
            typer.echo(printable(f"{name}, seed {seed}: {'passed' if one.passed else f'failed: {one.why}'}"), err=True)
            if silent := not one.input_tokens:  # that says nothing of the model, and neither would the other runs
                break
    tasks = {name: _tally(each, price) for name, each in scores.items()}
    rows = [("task", "passed", "steps", "tokens in", "tokens out", "cost" if price else "")]
    for name, each in tasks.items():
        cost = f"{each['cost']:.4f}" if price else ""
        passed, steps = f"{each['passed']} of {each['runs']}", f"{each['steps']:.1f}"
        rows.append((name, passed, steps, str(each["input_tokens"]), str(each["output_tokens"]), cost))
    stopped = ["The model gave no reply, so the evaluation was stopped."] if silent else []
    document = {"model": section["name"], "complete": not silent, "tasks": tasks}
    return Reply(document, "\n".join([*columns(rows), *stopped]), failed=silent)


def _tally(scores: list[Score], price: tuple[float, float] | None) -> dict[str, Any]:
    read, written = sum(each.input_tokens for each in scores), sum(each.output_tokens for each in scores)
    return {
        "passed": sum(each.passed for each in scores),
        "runs": len(scores),
        "tokens": read + written,
        "input_tokens": read,
        "output_tokens": written,
        "cost": price and (read * price[0] + written * price[1]) / 1e6,
        "steps": statistics.fmean(each.steps for each in scores),
        "seeds": [each._asdict() for each in scores],
    }
