"""The one context builder: from the notebook to what the model is told, within a budget of tokens.

`agent.memory` only chooses what is offered to it. Each item has an importance, the most important are taken while
they fit, and those taken are shown in a fixed order, with what changes least first.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from labd.agent import stall_detection
from labd.agent.memory.learnings import relevance, worth
from labd.agent.state import Notebook, Recent
from labd.core.text import quoted, tokens
from labd.experiment.file import AgentConfig

ALWAYS = math.inf


class Item(NamedTuple):
    heading: str
    text: str
    importance: float  # 0 to 10


def build(notebook: Notebook, config: AgentConfig, goal: str, history: Callable[[], Iterable[str]]) -> str:
    """`history` gives a line for every earlier call and observation; only `memory: full` asks for it."""
    items = [Item("Operator's notes", note, ALWAYS) for note in notebook["notes"]]
    match config.memory:
        case "state":
            items += [*_learnt(notebook), *_trials(notebook), *_earlier(notebook, trials=False)]
        case "window":
            items += _earlier(notebook, trials=True)
        case "summary":
            items += [Item("Summary", notebook["summary"], ALWAYS), *_earlier(notebook, trials=True)]
        case "full":
            items += [Item("Earlier steps", line, ALWAYS) for line in history()]
    items = [item for item in (*items, *_now(notebook, goal)) if item.text]
    return _render(items if config.memory == "full" else _fit(items, config.context))


def _fit(items: list[Item], budget: int) -> list[Item]:
    """What is always shown counts too, but leaves at least half of the budget to the rest."""
    costs = [tokens(item.text) + 2 for item in items]
    taken = {index for index, item in enumerate(items) if item.importance == ALWAYS}
    headings = sum(tokens(heading) + 2 for heading in {item.heading for item in items})
    room = max(budget - headings - sum(costs[index] for index in taken), budget // 2)
    for index in sorted(set(range(len(items))) - taken, key=lambda index: (-items[index].importance, index)):
        if costs[index] <= room:
            room -= costs[index]
            taken.add(index)
    return [items[index] for index in sorted(taken)]


def _render(items: Iterable[Item]) -> str:
    lines = []
    for heading, group in groupby(items, key=lambda item: item.heading):
        lines += [f"{heading}:", *(f"- {item.text}" for item in group)]
    return "\n".join(lines)


def _learnt(notebook: Notebook) -> Iterator[Item]:
    for each in notebook["learnings"]:
        importance = 3 + 4.5 * worth(each, notebook["objective"])
        yield Item("Learnings (confidence)", f"{quoted(each['text'])} ({each['confidence']:.1f})", min(importance, 8.5))


def _trials(notebook: Notebook) -> Iterator[Item]:
    trials = notebook["trials"]
    total = sum(trials["counts"].values())
    if total > len(trials["latest"]):
        for rank, region in enumerate(trials["failed"]):
            yield Item("Regions that failed", f"{region['where']}: {region['text']}", 9 - rank)
        for rank, region in enumerate(trials["tried"]):
            yield Item("Regions tried", f"{region['where']}: {region['text']}", 5.5 - rank / 4)
    for rank, text in enumerate(trials["elsewhere"]):
        yield Item("Trials of earlier runs and other benches", text, 8 - rank / 3)
    for rank, trial in enumerate(trials["best"]):
        yield Item("Best trials", trial["text"], 10 - 1.5 * rank)
    last = notebook["recent"][-1]["lines"] if notebook["recent"] else []
    counts = ", ".join(f"{count} {status}" for status, count in trials["counts"].items())
    for trial in trials["latest"]:
        if trial not in trials["best"] and trial["text"] not in last:
            yield Item(f"Latest other trials (in all {counts})", trial["text"], 8 - (total - trial["number"]) / 3)


def _earlier(notebook: Notebook, *, trials: bool) -> Iterator[Item]:
    for recent in notebook["recent"][:-1]:
        age = notebook["step"] - recent["step"]
        left_out = () if trials else recent.get("trials", ())
        if lines := [line for index, line in enumerate(recent["lines"]) if index not in left_out]:
            yield from _step("Earlier steps", recent, lines, 8 - age / 2, 4 - age / 2)


def _step(heading: str, recent: Recent, lines: list[str], of_lines: float, of_facts: float) -> Iterator[Item]:
    yield from (Item(heading, f"step {recent['step']}: {line}", of_lines) for line in lines)
    yield from (Item(heading, fact, of_facts) for fact in recent["facts"])


def _now(notebook: Notebook, goal: str) -> Iterator[Item]:
    for item in notebook["plan"]:
        yield Item("Plan", f"[{'x' if item['done'] else ' '}] {item['text']}", 6 if item["done"] else ALWAYS)
    yield Item("Your hypothesis", notebook["hypothesis"] and quoted(notebook["hypothesis"]), 7)
    if notebook["status"] == "done":  # otherwise the last step shows it
        yield Item("Last error", notebook["last_error"], 6.5)
    for recent in notebook["recent"][-1:]:
        yield from _step("Last step", recent, recent["lines"], ALWAYS, 8.8)
    for name, text in notebook["bench"].items():
        yield Item("Bench now", f"{name}: {text}", 7.5 + relevance(f"{name} {text}", notebook["objective"]))
    if notebook["stalled"] >= stall_detection.WARN_AT:
        warning = "You are repeating yourself or getting nothing done. Try something else, or finish; otherwise the run"
        yield Item("Warning", f"{warning} will be held for a person. Remember the goal: {goal}", ALWAYS)
