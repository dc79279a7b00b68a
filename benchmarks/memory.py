"""Counts the tokens that labd and LangChain's `create_agent` send for the same decisions, and checks what labd retains.

    python -m benchmarks.memory [--steps 2000] [--long 5000] [--json]

Tokens are tiktoken's o200k_base, which it downloads unless TIKTOKEN_CACHE_DIR has it. (`--quick` only estimates them.)
Messages, tool schemas, replies and labd's reflections all count. labd runs on a simulated bench, where each step of the
task takes two minutes. The peers' tools then return the same outcomes, each with the flask's 120 readings as lines of a
log. The decisions are scripted, so this shows cost and retention, and nothing about the quality of a model's science.
"""

import argparse
import asyncio
import json
import random
import statistics
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import tiktoken
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.messages import BaseMessage

from benchmarks.agents import LAB, TASK, Call, peer, purpose, report, scripted_bench
from benchmarks.options import parse
from labd.core.text import tokens
from labd.service import logs
from labd.store.store import Store
from tests.support.simulated import EXAMPLES

FRAMING = 4  # tokens round each message
CAMPAIGN = """
objective: Find the stirring speed and the dwell that give the highest score.
parameters: {speed: {min: 100 rpm, max: 1000 rpm}, dwell: {min: 1, max: 10}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - wait: {until: $speed < 900 rpm, timeout: 5 s} # so the fastest trials fail
  - wait: {duration: $dwell * 1 s}
results: {score: {is: 100 - abs($speed - 640 rpm) / (10 rpm) - abs($dwell - 7)}}
goal: {maximize: score}
"""
LEARNING, NOTE = "The stir bar decouples when the speed jumps.", "Leave the blue valve shut."


class Cost(NamedTuple):
    step: int
    purpose: str
    messages: int
    schemas: int
    reply: int


def count(text: str) -> int:
    """Line by line, which the tokenizer does too, so that a long history is not counted afresh at each step."""
    return sum(map(_count_line, text.splitlines(keepends=True)))


@cache
def _count_line(text: str) -> int:
    return tokens(text) if Meter.estimating else len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def compact(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


class Meter:
    """A script that takes its decisions from `decide(step)`, and notes what each request costs."""

    estimating = False  # with labd's own estimate, which needs no download

    def __init__(self, decide: Callable[[int], Call | None]) -> None:
        self.decide, self.costs, self.step, self.prompt = decide, list[Cost](), 1, ""
        self.full_at = 0  # the first step whose prompt had no room for everything

    def __call__(self, messages: list[BaseMessage], schemas: list[dict[str, Any]]) -> Call | None:
        why = purpose(schemas)
        call = reflection(self.step) if why == "reflect" else self.decide(self.step)
        calls = (compact([each["name"], each["args"]]) for one in messages for each in getattr(one, "tool_calls", ()))
        said = sum(count(each.text) + FRAMING for each in messages) + sum(map(count, calls))
        self.costs.append(Cost(self.step, why, said, count(compact(schemas)), count(compact(call))))
        if why == "decide":
            self.full_at = self.full_at or ("left out for room" in messages[-1].text and self.step)
            self.step, self.prompt = self.step + 1, messages[-1].text
        return call

    def total(self, steps: int) -> int:
        return sum(each.messages + each.schemas + each.reply for each in self.costs if each.step <= steps)

    def per_decision(self, steps: int, *, schemas: bool = True) -> int:
        """Input tokens, with those of the reflections shared out."""
        return round(sum(each.messages + each.schemas * schemas for each in self.costs if each.step <= steps) / steps)

    def near(self, step: int) -> float:
        """The prompt's size over the four steps up to this one, which make one round of the script."""
        last = (each for each in self.costs if each.purpose == "decide" and step - 4 < each.step <= step)
        return statistics.mean(each.messages + each.schemas for each in last)


def reflection(step: int) -> Call:
    """Always something new, well supported and close to the objective, so that the learnings overflow."""
    texts = [
        f"Up to step {step}, temperature and score responded smoothly to speed.",
        f"Nothing suggests fouling by step {step}.",
    ]
    learnings = [{"text": text, "steps": list(range(step - 4, step))} for text in texts]
    return "reflect", {"learnings": learnings}


def task_step(step: int) -> Call:
    calls: list[Call] = [
        ("wait", {"duration": "2 min"}),
        (
            "heat",
            {"heater": "plate", "to": f"{46 + 2 * (step // 4 % 2)} degC", "rate": f"{1 if step > 1 else 12} K/min"},
        ),
        ("measure", {"channel": "probe.temperature", "duration": "2 min"}),
        ("dose", {"pump": "feed", "volume": "0.06 mL", "rate": "0.03 mL/min"}),
    ]
    name, arguments = calls[step % 4]
    return name, arguments | {"hypothesis": "The flask stays within a kelvin of where it is now."}


def labd_on_task(steps: int, memory: str) -> tuple[Meter, Any, list[str]]:
    """Also gives the experiment, and for each step what a plain tool would have returned."""
    meter = Meter(task_step)
    setup = "setup: [{stir: {stirrer: plate, speed: 400 rpm}}, {wait: {duration: 2 min}}]\n"
    text = f"{TASK}{setup}budget: {{steps: {steps}}}\nagent: {{memory: {memory}}}"
    with scripted_bench(LAB, meter) as bench:
        run = bench.run(text, until_held=True)
        if meter.step <= steps:
            raise SystemExit(f"the run is {run.status}: {run.reason}")
        with Store(bench.folder) as store:
            return meter, bench.experiment(text), list(raw_results(store, run.bench))


def raw_results(store: Store, bench: str) -> Iterator[str]:
    series = next(each for each in store.readings.series(bench) if each.channel == "probe.temperature")
    for entry in (each for each in store.journal.all() if each.step):
        readings = list(store.readings.between(series, entry.ended - 130, entry.ended))[-120:]
        stamp = "{:%Y-%m-%dT%H:%M:%SZ}".format
        lines = [
            f"{stamp(datetime.fromtimestamp(at, UTC))} probe.temperature={value:.1f} degC" for at, value, _ in readings
        ]
        assert len(lines) == 120
        yield "\n".join([entry.message.split(" (")[0], *lines])


def peer_on_task(experiment: Any, results: list[str], **options: Any) -> Meter:
    meter = Meter(lambda step: task_step(step) if step <= len(results) else None)
    agent = peer(experiment, meter, iter(results).__next__, **options)
    asyncio.run(agent.ainvoke({"messages": [("user", "Begin.")]}))
    return meter


def demo(trials: int) -> Meter:
    """The demo campaign, at seeded random conditions."""
    rng, why = random.Random(0), "A hotter flask should convert more, unless the product decomposes."

    def trial(step: int) -> Call:
        return "run_trial", {
            "temperature": rng.randint(50, 200),
            "catalyst": rng.randint(1, 20) / 10,
            "hypothesis": why,
        }

    meter, text = Meter(trial), (EXAMPLES / "demo/experiment.yaml").read_text("utf-8")
    with scripted_bench((EXAMPLES / "demo/lab.yaml").read_text("utf-8"), meter) as bench:
        bench.run(
            text.replace("target: 85 %", "target: 99 %").replace("steps: 20", f"steps: {trials}"), until_held=True
        )
    return meter


def retention(steps: int) -> tuple[Meter, dict[str, bool]]:
    """A campaign whose best trial, failures, first learning and operator's note all come in its first ten steps."""
    rng = random.Random(0)
    early: dict[int, Call] = {
        2: ("run_trial", {"speed": 640, "dwell": 7}),
        4: ("run_trial", {"speed": 950, "dwell": 2}),
        5: ("run_trial", {"speed": 980, "dwell": 3}),
        7: ("note", {"text": LEARNING}),
    }

    def decide(step: int) -> Call:
        return early.get(step) or ("run_trial", {"speed": rng.randint(100, 890), "dwell": rng.randint(10, 65) / 10})

    async def work() -> None:
        async with bench.service() as service:
            run = await service.queue.submit(bench.experiment(f"{CAMPAIGN}budget: {{steps: {steps}}}"), "benchmark")
            await service.tell("benchmark", run.id, NOTE)
            await service.queue.wait(run, until_held=True)

    meter = Meter(decide)
    with scripted_bench(LAB, meter) as bench:
        asyncio.run(work())
    wanted = {
        "best trial": "(speed 640, dwell 7): score 100",
        "failed region": "speed 950 to 980",
        "learning": LEARNING,
        "note": NOTE,
    }
    return meter, {name: meter.step > steps and text in meter.prompt for name, text in wanted.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="of the run with the full history")
    parser.add_argument("--long", type=int, default=5000, help="of the run with the typed state")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, steps=12, long=12)
    logs.configure(quiet=True)
    longest, Meter.estimating = options.steps, options.quick
    short, middle = (4, 8) if options.quick else (50, 500)
    state, experiment, results = labd_on_task(options.long, "state")
    # Its default would not begin until 100,000 tokens; this keeps only the last three results from the start.
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2000, keep=3)])
    sides = {
        "create_agent": peer_on_task(experiment, results[:middle]),
        "with context editing": peer_on_task(experiment, results[:middle], middleware=[editing]),
        "labd, memory: full": labd_on_task(longest, "full")[0],
        "labd": state,
    }
    lengths = (short, middle, longest)
    rows: list[Any] = [
        (f"total tokens, {steps} steps: {name}", meter.total(steps), "", None)
        for steps in lengths
        for name, meter in sides.items()
        if steps <= middle or name.startswith("labd")
    ]
    for steps in lengths:
        saved = 100 - 100 * state.total(steps) / sides["labd, memory: full"].total(steps)
        rows.append((f"% fewer tokens than with memory: full, {steps} steps", round(saved, 1), "", None))
    trials = 1 if options.quick else 20
    in_demo, (campaign, kept) = demo(trials), retention(middle)
    rows += [
        ("input tokens a decision, demo campaign", in_demo.per_decision(trials), "", None),
        *((f"prompt at step {step}, task", round(state.near(step)), "", None) for step in (*lengths, options.long)),
    ]
    full = state.full_at or options.long
    for measure, figure in [
        (
            f"prompt at step {options.long} against step {full}, when it was full",
            state.near(options.long) / state.near(full),
        ),
        (f"  against step {short}", state.near(options.long) / state.near(short)),
        (f"prompt at step {middle} against step {short}, campaign", campaign.near(middle) / campaign.near(short)),
    ]:
        rows.append((measure, round(figure, 2), "at most 1.2", figure <= 1.2))
    rows += [
        (f"still in the prompt at step {middle}: the {name}", there, "True", there) for name, there in kept.items()
    ]
    report(rows, options.json)


if __name__ == "__main__":
    main()
