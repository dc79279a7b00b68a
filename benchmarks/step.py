"""Times one graph step with an instant model, beside LangChain's `create_agent` with the same SQLite checkpointer.

    python -m benchmarks.step [--steps 200] [--long 2000] [--json]

Every step is one `stir` call. The peer's tool does nothing. labd's goes through the gate, the journal and a simulated
instrument, which is another benchmark's subject, so its step is given with and without that. labd's reflections count.
The peer gets 120 readings from each call. Stock, it has LangGraph's defaults. Tuned, it saves each checkpoint before
going on, which is faster than letting them queue, and syncs its file as seldom as labd does on a simulated bench.
For scale, it is also timed with one line from each call, which leaves it no observations at all.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks.agents import LAB, TASK, Call, peer, purpose, report, scripted_bench
from benchmarks.options import parse
from labd.experiment.execution import Execution
from labd.service import logs
from labd.store.store import Store

LOG = "\n".join(f"2030-01-01T12:{n // 60:02}:{n % 60:02}Z probe.temperature=45.{n % 7} degC" for n in range(120))


class Stopwatch:
    """A script that notes when each decision is asked for, on the wall's clock and on the CPU's."""

    def __init__(self, steps: int) -> None:
        self.steps, self.marks = steps, list[tuple[float, ...]]()
        self.excluded = [0.0, 0.0]

    def __call__(self, messages: Any, schemas: list[dict[str, Any]]) -> Call | None:
        if purpose(schemas) == "reflect":
            return "reflect", {"learnings": [{"text": f"Stirring is steady up to step {len(self.marks)}."}]}
        self.mark()
        return (
            ("stir", {"stirrer": "plate", "speed": f"{200 + len(self.marks) % 50} rpm"})
            if len(self.marks) <= self.steps
            else None
        )

    def mark(self) -> None:
        self.marks.append((time.perf_counter(), time.process_time(), *self.excluded))

    def mean(self, first: int, last: int, *, whole: bool = False) -> tuple[float, float]:
        """Milliseconds for each of these steps: wall and CPU."""
        passed = [(b - a) * 1000 / (last - first) for a, b in zip(self.marks[first], self.marks[last], strict=True)]
        return (passed[0], passed[1]) if whole else (passed[0] - passed[2], passed[1] - passed[3])


def time_labd(steps: int) -> tuple[Stopwatch, int]:
    """Also gives the bytes of the pages that hold checkpoints at the end."""
    watch, act = Stopwatch(steps + 1), Execution.act

    async def timed(*arguments: Any) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        entry = await act(*arguments)
        watch.excluded[0] += time.perf_counter() - wall
        watch.excluded[1] += time.process_time() - cpu
        return entry

    with scripted_bench(LAB, watch) as bench, mock.patch.object(Execution, "act", timed):
        run = bench.run(f"{TASK}budget: {{steps: {steps + 1}}}")
        if len(watch.marks) <= steps:
            raise SystemExit(f"the run is {run.status}: {run.reason}")
        with Store(bench.folder) as store:
            pages = "SELECT total(pgsize) FROM dbstat WHERE name LIKE '%checkpoints%' OR name LIKE '%writes%'"
            return watch, int(store.database.execute(pages)[0][0])


async def time_peer(steps: int, result: str, *, tuned: bool) -> tuple[float, float]:
    """Milliseconds a step, wall and CPU, up to the last checkpoint's being written."""
    watch = Stopwatch(steps)
    with scripted_bench(LAB, watch) as bench, tempfile.TemporaryDirectory() as folder:
        async with AsyncSqliteSaver.from_conn_string(str(Path(folder, "peer.db"))) as saver:
            if tuned:
                await saver.conn.execute("PRAGMA synchronous = NORMAL")
            agent = peer(bench.experiment(TASK), watch, lambda: result, checkpointer=saver)
            config = {"configurable": {"thread_id": "1"}}
            await agent.ainvoke({"messages": [("user", "Begin.")]}, config, durability="sync" if tuned else "async")
            watch.mark()
    return watch.mean(0, steps + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--long", type=int, default=2000)
    parser.add_argument("--json", action="store_true")
    options = parse(parser, steps=5, long=10)
    logs.configure(quiet=True)
    steps = options.steps
    stock = asyncio.run(time_peer(steps, LOG, tuned=False))
    tuned = asyncio.run(time_peer(steps, LOG, tuned=True))
    bare = asyncio.run(time_peer(steps, "plate stirs at 400 rpm", tuned=True))
    watch, size = time_labd(options.long)
    first, whole, last = (
        watch.mean(0, steps),
        watch.mean(0, steps, whole=True),
        watch.mean(options.long - steps, options.long),
    )

    def both(figures: Any, digits: int = 1) -> str:
        return " / ".join(f"{each:.{digits}f}" for each in figures)

    ratio, growth = ([a / b for a, b in zip(x, y, strict=True)] for x, y in ((first, tuned), (last, first)))
    rows = [
        (f"create_agent, stock: ms a step over {steps} (wall / CPU)", both(stock), "", None),
        ("create_agent, tuned", both(tuned), "", None),
        ("create_agent, tuned, with one line from each call", both(bare), "", None),
        ("labd, with the action on a simulated bench", both(whole), "", None),
        ("labd, the graph alone", both(first), "", None),
        ("labd's graph against the tuned agent", both(ratio, 2), "at most 0.6", max(ratio) <= 0.6),
        (f"the {steps} steps up to {options.long} against the first", both(growth, 2), "flat (1.2)", growth[0] <= 1.2),
        (f"checkpoints after {options.long} steps, kB", size // 1000, "under 2000", size < 2e6),
    ]
    report(rows, options.json)


if __name__ == "__main__":
    main()
