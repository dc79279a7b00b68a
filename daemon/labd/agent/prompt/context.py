"""The one context builder: from the notebook to what the model is told, within a budget of tokens.

`agent.memory` only chooses what is offered to it. The last step, the results and the model's notes come first for
room. Each other item has an importance, and the most important are taken while they fit. All are shown in a fixed
order, with what changes least first, so that a provider's prefix cache reaches far.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from labd.agent import stall_detection
from labd.agent.memory.learnings import relevance, worth
from labd.agent.memory.results import Kept, Line
from labd.agent.state import Notebook, Recent
from labd.core.text import counted, quoted
from labd.experiment.file import AgentConfig

ALWAYS = math.inf
_NOW = 150  # tokens that results and notes leave, for the bench as it is now
_SHORT = re.compile(r",| \(")
_EARLIER = "Earlier steps, in brief (`look_up` has them in full)"


class Item(NamedTuple):
    heading: str
    text: str
    importance: float  # 0 to 10


def build(notebook: Notebook, kept: Kept, config: AgentConfig, goal: str, history: Callable[[], Iterable[str]]) -> str:
    """`history` gives a line for every earlier call and observation; only `memory: full` asks for it."""
    match config.memory:
        case "state":
            past = [*_learnt(notebook), *_trials(notebook), *_earlier(notebook, trials=False)]
        case "window":
            past = [*_earlier(notebook, trials=True)]
        case "summary":
            past = [Item("Summary", notebook["summary"], ALWAYS), *_earlier(notebook, trials=True)]
        case "full":
            past = [Item("Earlier steps", line, ALWAYS) for line in history()]
    orders = [Item("Operator's notes", note, ALWAYS) for note in notebook["notes"]]
    rest = [item for item in (*past, *_now(notebook, goal)) if item.text]
    if config.memory == "full":  # the history has the notes
        return _render([*orders, *_results(kept, 10**9), *rest])
    headings = sum(map(_cost, {item.heading for item in rest}))
    always = sum(_cost(item.text) for item in (*orders, *rest) if item.importance == ALWAYS)
    room = max(config.context - headings - always, config.context // 2)
    own = _own(kept, room - min(room // 5, _NOW), notes=config.memory == "state")
    return _render([*orders, *own, *_fit(rest, room - sum(_cost(item.text) for item in own))])


@lru_cache(maxsize=1024)
def _cost(text: str) -> int:
    return Line.of(text).cost


def _own(kept: Kept, room: int, *, notes: bool) -> list[Item]:
    """Notes and results each have half of the room, and whatever the other leaves."""
    half = sum(_cost(item.text) for item in _results(kept, room // 2))
    lines, left_out = kept.notes(room - half) if notes else ([], 0)
    items = [Item("Your notes", line.text, ALWAYS) for line in lines]
    if left_out:
        more = f"({counted(left_out, 'more note')} left out for room; `recall` finds them)"
        items.append(Item("Your notes", more, ALWAYS))
    return [*items, *_results(kept, room - sum(line.cost for line in lines))]


def _results(kept: Kept, room: int) -> Iterator[Item]:
    lines, series = kept.results(room)
    yield from (Item("Results (± standard error)", line.text, ALWAYS) for line in lines)
    heading = "Earlier results, summarised as series for lack of room (`look_up` has each)"
    yield from (Item(heading, line.text, ALWAYS) for line in series)


def _fit(items: list[Item], room: int) -> list[Item]:
    """Those that are always shown, the most important others that fit, and a line that says what is missing."""
    taken = {index for index, item in enumerate(items) if item.importance == ALWAYS}
    for index in sorted(set(range(len(items))) - taken, key=lambda index: (-items[index].importance, index)):
        if (cost := _cost(items[index].text)) <= room:
            room -= cost
            taken.add(index)
    missing = Counter(_SHORT.split(item.heading)[0].lower() for index, item in enumerate(items) if index not in taken)
    said = ", ".join(f"{count} of {heading}" for heading, count in missing.items())
    return [*(items[index] for index in sorted(taken)), *([Item("Lines left out for room", said, 0)] if said else [])]


def _render(items: Iterable[Item]) -> str:
    lines = []
    for heading, group in groupby(items, key=lambda item: item.heading):
        lines += [f"{heading}:", *(f"- {item.text}" for item in group)]
    return "\n".join(lines)


def _learnt(notebook: Notebook) -> Iterator[Item]:
    for each in (each for each in notebook["learnings"] if each["source"] != "note"):  # those are shown in full
        importance = 3 + 4.5 * worth(each, notebook["objective"])
        yield Item("Learnings (confidence)", f"{quoted(each['text'])} ({each['confidence']:g})", min(importance, 8.5))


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
        if front := trials.get("front"):
            yield Item(
                f"Pareto front ({counted(front, 'trial')} that no other beats in every goal)", trial["text"], 9.5
            )
        else:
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
            yield from _step(_EARLIER, recent, lines, 8 - age / 2, 4 - age / 2)


def _step(heading: str, recent: Recent, lines: list[str], of_lines: float, of_facts: float) -> Iterator[Item]:
    for number, line in enumerate(recent["lines"], 1):
        call = f", call {number}" if recent["lines"][1:] and recent["facts"] else ""  # the facts refer to it
        if line in lines:
            yield Item(heading, f"step {recent['step']}{call}: {line}", of_lines)
    yield from (Item(heading, fact, of_facts) for fact in recent["facts"])


def _now(notebook: Notebook, goal: str) -> Iterator[Item]:
    for item in notebook["plan"]:
        yield Item("Plan", f"[{'x' if item['done'] else ' '}] {item['text']}", 6 if item["done"] else ALWAYS)
    for key, advice in notebook.get("advice", {}).items():
        yield Item("Your advice to the optimizer", f"{key} {quoted(advice)}", 8)
    expected = notebook["hypothesis"] and quoted(notebook["hypothesis"])
    yield Item("What you expected before the last step (check it against the outcome)", expected, 7)
    if notebook["status"] == "done":  # otherwise the last step shows it
        yield Item("Last error", notebook["last_error"], 6.5)
    for recent in notebook["recent"][-1:]:
        yield from _step("Last step", recent, recent["lines"], ALWAYS, 8.8)
        yield from (Item("Last step", line, ALWAYS) for line in recent.get("found", ()))
    for name, text in notebook["bench"].items():
        yield Item("Bench now", f"{name}: {text}", 7.5 + relevance(f"{name} {text}", notebook["objective"]))
    if notebook["stalled"] >= stall_detection.WARN_AT:
        warning = "You are repeating yourself or getting nothing done. Try something else, or finish; otherwise the run"
        yield Item("Warning", f"{warning} will be held for a person. Remember the goal: {goal}", ALWAYS)
