"""Asking the model until it gives a valid reply: within the budgets, a bounded number of times, and on the record."""

import asyncio
import json
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import structlog

from labd.agent.endings import Over, deadline, out_of_time
from labd.agent.model import protocol
from labd.agent.model.protocol import NoReply, Prompt, Reply, Unavailable
from labd.agent.model.redaction import Redactor
from labd.agent.tools import Tool
from labd.config.model import ModelConfig
from labd.core.errors import InputError
from labd.core.text import clip, tokens
from labd.experiment.execution import Execution
from labd.store.steps import Exchange

if TYPE_CHECKING:
    from labd.agent.model.server import Server

log = structlog.get_logger()

ATTEMPTS = 3  # replies that may be invalid, for one decision
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # s; it doubles
SHORTEST_REPLY = 32  # tokens
AMPLE = 32_000  # tokens: with this many left of a budget, a reply is not limited, which leaves room for reasoning
LAST_REPLY = 500  # tokens that a task keeps for the reply of its last turn


class Client:
    def __init__(self, execution: Execution, config: ModelConfig, server: "Server") -> None:
        self._execution, self._config, self.server = execution, config, server
        self._table = execution.store.exchanges
        self.redactor = Redactor(config.redact)
        self.down = False  # the server did not answer last time, so it gets one try at each step
        self._needs_example = False
        self._calibration = 1.3  # the server's tokens for each that labd estimates; cautious until it has counted
        self.requests, self.used = self._table.totals(execution.run.id)

    async def ask(
        self,
        step: int,
        purpose: str,
        prompt: Prompt,
        tools: Sequence[Tool],
        attempts: int = ATTEMPTS,
        *,
        last: bool = False,
    ) -> Reply:
        """Valid calls of these tools. Raises Unavailable or Over. A task's `last` turn may pass the time budget."""
        as_json, invalid, silent, correction = self._config.output == "json", 0, 0, ""
        while True:
            asked = Prompt(prompt.system, prompt.user + correction, prompt.example if self._needs_example else None)
            request = self.redactor.outgoing(protocol.request(asked, tools, as_json=as_json))
            exchange = Exchange(self._execution.run.id, step, purpose, request)
            try:
                await self._send(exchange, last)
                calls, why = protocol.unpack(exchange.reply, as_json=as_json)
                reply = protocol.check(Reply(*self.redactor.incoming([calls, why])), tools)
            except NoReply as error:
                await self._record(exchange, str(error))
                if self.server.adapt(error):
                    continue
                self._needs_example = False  # some servers refuse its order of roles, and would do so for ever
                if error.transient or not asked.example:
                    await self._back_off(error, silent := silent + 1, last)
            except InputError as error:
                await self._record(exchange, problem := clip(str(error), 400))
                if (invalid := invalid + 1) == attempts:
                    raise Unavailable(f"the model gave {invalid} invalid replies; the last: {problem}") from None
                # Small models write prose until they have seen a call in the conversation.
                self._needs_example |= not (as_json or exchange.reply.get("calls", True))
                correction = _correction(exchange.reply, problem)
            else:
                await self._record(exchange, "")
                return reply

    async def _send(self, exchange: Exchange, last: bool) -> None:
        request = exchange.request
        timeout, began = min(self._config.timeout, self._time_left(last)), time.monotonic()
        if most := self._longest_reply(request, last):
            request |= self.server.limit(most)
        counted: tuple[int, int] | None = (0, 0)
        try:
            exchange.reply, counted = await self.server.complete(request, timeout)
        except NoReply:
            counted = None
            raise
        finally:
            exchange.seconds = time.monotonic() - began
            if counted:
                self.down = False
                self._count(exchange, *counted)

    def _time_left(self, last: bool) -> float:
        if not last and (reason := out_of_time(self._execution)):
            raise Over(reason)
        return math.inf if last else deadline(self._execution) - self._execution.now()

    def _longest_reply(self, request: dict[str, Any], last: bool) -> int | None:
        """A request that might pass the token budget is not sent, nor one that would leave a task no last turn."""
        budget = self._execution.experiment.file.budget.tokens
        if not budget:
            return self._config.max_tokens
        room = budget - self.used - round(_estimate(request) * self._calibration)
        if self._execution.experiment.kind == "task" and not last:  # by then the prompt has one more step in it
            room -= round(_estimate(request["messages"]) * self._calibration) + 2 * LAST_REPLY
        if room < SHORTEST_REPLY:
            raise Over(f"the budget of {budget} tokens is used up")
        return min(room, self._config.max_tokens or room) if self._config.max_tokens or room < AMPLE else None

    def _count(self, exchange: Exchange, sent: int, received: int) -> None:
        exchange.estimated = not (sent and received)
        if sent and self._execution.experiment.file.budget.tokens:
            self._calibration = 1.1 * sent / _estimate(exchange.request)
        sent, received = sent or _estimate(exchange.request), received or _estimate(exchange.reply)
        exchange.input_tokens, exchange.output_tokens = sent, received
        self.used += sent + received

    async def _record(self, exchange: Exchange, error: str) -> None:
        exchange.error = error
        self.requests += 1
        await asyncio.to_thread(self._table.save, exchange)
        if error:
            log.warning("model reply unusable", run=exchange.run, step=exchange.step, error=error)

    async def _back_off(self, error: NoReply, failures: int, last: bool) -> None:
        left = self._time_left(last)
        if self.down or not error.transient or failures > self._config.retries:
            self.down = True
            fails = "does not answer" if error.transient else "refuses the request"
            message = f"the model at {self._config.base_url} {fails}: {error}"
            raise Unavailable(message, refused=not error.transient) from None
        pause = FIRST_PAUSE * 2 ** (failures - 1) if error.retry_after is None else error.retry_after
        await asyncio.sleep(min(pause, LONGEST_PAUSE, left))


def _estimate(data: Any) -> int:
    return tokens(json.dumps(data, ensure_ascii=False, separators=(",", ":")))


def _correction(reply: dict[str, Any], problem: str) -> str:
    sent = "; ".join(f"{call['name']} {call['arguments']}" for call in reply.get("calls", ()))
    quote = f" You sent: {clip(sent, 300)}" if sent else ""
    return f"\nError: your reply was refused and nothing was done: {problem}.{quote}\nReply with a valid tool call."
