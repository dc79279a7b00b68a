"""What each node of the graph does. LangGraph runs a node again after a crash, so none does anything twice."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Self

from langgraph.graph import END
from langgraph.types import interrupt

from labd.agent import approval, endings, loops
from labd.agent.campaign import Campaign
from labd.agent.digest import digest
from labd.agent.observing import Observer
from labd.agent.state import WENT_WRONG, Call, Decider, Decision, Notebook, State, blank
from labd.agent.tools import Turn, bench_tools, outcome
from labd.agent.updating import kept_notes, line, update
from labd.agent.wording import clip, spelt
from labd.core.errors import Failed
from labd.core.status import Status
from labd.experiment.execution import Execution
from labd.store.rows import Parameters
from labd.store.steps import Step

Next = tuple[str, State]  # the node that follows, and the changes to the state


class Agent:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._experiment = execution, execution.experiment
        self._campaign = Campaign(execution)
        self._observer = Observer(execution)
        self._tools = {tool.name: tool for tool in bench_tools(execution, self._campaign)}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, execution: Execution) -> AsyncIterator[Self]:
        agent = cls(execution)
        await agent._campaign.refresh()
        yield agent

    def beginning(self) -> State:
        return State(notebook=blank(self._experiment.file.objective))

    async def plan(self, state: State) -> Next:
        return "decide", State()

    async def reflect(self, state: State) -> Next:
        return "decide", State()

    async def decide(self, state: State) -> Next:
        execution, notebook = self._execution, state["notebook"]
        await self._campaign.catch_up(self._experiment.file.agent.pending, endings.deadline(execution))
        await execution.unheld()
        if reason := endings.reason_to_end(execution, self._campaign, notebook["step"]):
            return "conclude", State(ending=[Status.COMPLETED.value, reason])
        execution.report(Status.THINKING)
        if notebook["step"] < len(self._experiment.trials):
            decision = _trial("fixed", self._experiment.trials[notebook["step"]], "")
        else:
            decision = _trial("optimizer", await self._campaign.suggest(notebook["declined"]), "")
        if question := await approval.question(execution, decision):
            decision["approval"] = question
        return "approve" if question else "tools", State(decision=decision)

    async def approve(self, state: State) -> Next:
        """It has no side effects, since LangGraph starts it again with the answer. `ask` gets that answer."""
        decision = state["decision"]
        answer = interrupt({"step": state["notebook"]["step"] + 1, "message": decision["approval"]})
        if answer == "yes":
            return "tools", State()
        return "observer", State(outcomes=[outcome("declined", answer) for _ in decision["calls"]])

    async def ask(self, step: int, message: str) -> str:
        """`yes`, or why not."""
        execution, rule = self._execution, self._experiment.file.approval
        assert rule
        execution.report(Status.WAITING_APPROVAL)
        question = await execution.approval(
            step, message, min(rule.timeout, endings.deadline(execution) - execution.now())
        )
        return {"yes": "yes", "no": f"rejected by {question.actor}"}.get(question.status, "nobody approved it in time")

    async def tools(self, state: State) -> Next:
        """One call after another. What follows a failure was meant for another bench, so only `heat_off` still runs."""
        notebook, decision = state["notebook"], state["decision"]
        self._execution.report(Status.ACTING)
        outcomes, wrong = [], False
        for number, call in enumerate(decision["calls"], 1):
            turn = Turn(notebook["step"] + 1, number, decision["decider"], notebook)
            if wrong and call["name"] not in ("heat_off", "note"):
                outcomes.append(outcome("skipped", "an earlier call did not succeed"))
            else:
                outcomes.append(
                    await self._tools[call["name"]].ainvoke(call["arguments"], {"configurable": {"turn": turn}})
                )
            wrong = wrong or outcomes[-1]["status"] in WENT_WRONG
        return "observer", State(outcomes=outcomes)

    async def observer(self, state: State) -> Next:
        self._execution.report(Status.OBSERVING)
        outcomes, sight = await asyncio.to_thread(
            self._observer.step, state["outcomes"], await self._execution.present()
        )
        return "updater", State(outcomes=outcomes, sight=sight)

    async def updater(self, state: State) -> Next:
        execution, decision, outcomes = self._execution, state["decision"], state["outcomes"]
        notebook = update(state["notebook"], decision, outcomes, state["sight"], self._campaign)
        results = list(zip(decision["calls"], outcomes, strict=True))
        step = Step(
            execution.run.id,
            notebook["step"],
            state["sight"]["at"],
            decision["decider"],
            [{**call, "status": each["status"]} for call, each in results],
            decision["why"],
            [text for call, each in results for text in (line(call, each), *each["facts"])],
            state=dict(notebook),
        )
        await asyncio.to_thread(execution.store.steps.save, step)
        execution.emit(
            "step",
            f"step {step.number}, {step.decider}: {', '.join(map(spelt, decision['calls']))}",
            step=step.number,
            decider=step.decider,
            input_tokens=0,
            output_tokens=0,
            prompt_tokens=0,
            state_bytes=len(json.dumps(notebook)),
            model_seconds=[],
        )
        return "decide", State(notebook=notebook)

    async def conclude(self, state: State) -> Next:
        execution, campaign = self._execution, self._campaign
        await campaign.catch_up(0, endings.deadline(execution))
        if self._experiment.kind == "campaign" and campaign.trials:
            verdict = await campaign.verdict()
            execution.emit("verdict", verdict.text, noise=verdict.noise, beats_noise=verdict.beats_noise)
        ending = endings.ending(state["ending"][1], campaign, state["notebook"])
        return END, State(ending=[ending.status.value, ending.reason])


def _trial(decider: Decider, parameters: Parameters, why: str) -> Decision:
    return Decision(decider=decider, calls=[Call(name="run_trial", arguments=dict(parameters))], why=why)
