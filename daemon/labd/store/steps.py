"""The agent's part of the record: its steps, and its requests to the model."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from labd.store.table import Table


@dataclass
class Step:
    run: str
    number: int
    at: float  # of the decision
    decider: str
    calls: list[dict[str, Any]]  # `name`, `arguments`, `status` (`open` until the update), `line` in `observations`
    why: str = ""  # the decider's hypothesis or reason
    observations: list[str] = field(default_factory=list)
    input_tokens: int = 0  # of every model call in this step
    output_tokens: int = 0
    state: dict[str, Any] = field(default_factory=dict)  # after the update; until then, at the decision


@dataclass
class Exchange:
    """One request to the model. Reflecting and planning belong to the step that they prepare."""

    run: str
    step: int
    purpose: str  # decide, plan or reflect
    request: dict[str, Any]  # as it was sent
    reply: dict[str, Any] = field(default_factory=dict)  # `content` and `calls`; empty if none came
    error: str = ""  # why the reply could not be used
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # the server did not count the tokens
    seconds: float = 0.0


class Steps(Table[Step]):
    name, key = "steps", ("run", "number")

    def of_run(self, run: str) -> Iterator[Step]:
        return self._each("run = ?", run, order="number")

    def newest(self, run: str, count: int) -> Iterator[Step]:
        return self._each("run = ?", run, order="number DESC", limit=count)

    def totals(self, run: str) -> tuple[int, int, int]:
        """The number of steps, of input tokens and of output tokens."""
        sql = "SELECT count(*), total(input_tokens), total(output_tokens) FROM steps WHERE run = ?"
        steps, read, written = self.database.execute(sql, (run,))[0]
        return steps, int(read), int(written)

    def decided_by(self, run: str, decider: str) -> int:
        return self._count("run = ? AND decider = ? AND calls != '[]'", run, decider)

    def costliest(self, run: str, bins: int) -> list[tuple[int, int, int, int]]:
        """For the costliest step in each bin of steps: its number, and its input, output and total tokens."""
        return self.database.execute(
            "SELECT number, input_tokens, output_tokens, max(input_tokens + output_tokens) FROM steps WHERE run = ?1"
            " GROUP BY number / ((SELECT max(number) FROM steps WHERE run = ?1) / ?2 + 1) ORDER BY number",
            (run, bins),
        )

    def observations(self, run: str, before: int) -> list[tuple[int, str]]:
        sql = "SELECT number, value FROM steps, json_each(observations) WHERE run = ? AND number < ?"
        return self.database.execute(f"{sql} ORDER BY number, key", (run, before))

    def notes(self, run: str, after: int = 0) -> list[tuple[int, str]]:
        """(step, text) for each distinct text that the model gave to `note`, with the last step that gave it."""
        return self.database.execute(
            "SELECT max(number), json_extract(value, '$.arguments.text') AS text FROM steps, json_each(calls)"
            " WHERE run = ? AND number > ? AND json_extract(value, '$.name') = 'note'"
            " AND json_extract(value, '$.status') = 'done' GROUP BY text ORDER BY 1, min(key)",
            (run, after),
        )

    def final_learnings(self, runs: int, *, simulated: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """(run id, run name, learning) for each learning that the newest finished runs had at their end."""
        last = "SELECT json_extract(state, '$.learnings') FROM steps WHERE run = runs.id ORDER BY number DESC LIMIT 1"
        sql = f"SELECT id, name, ({last}) FROM runs WHERE simulated = ? AND ended NOT NULL ORDER BY number DESC LIMIT ?"
        for run, name, learnings in self.database.execute(sql, (simulated, runs)):
            yield from ((run, name, each) for each in json.loads(learnings or "[]"))


class Exchanges(Table[Exchange]):
    name = "exchanges"

    def of_step(self, run: str, step: int) -> list[Exchange]:
        return self._all("run = ? AND step = ?", run, step)

    def totals(self, run: str) -> tuple[int, int]:
        """The number of requests, and of tokens in and out together."""
        sql = "SELECT count(*), total(input_tokens + output_tokens) FROM exchanges WHERE run = ?"
        requests, tokens = self.database.execute(sql, (run,))[0]
        return requests, int(tokens)
