"""What each node of the graph does. LangGraph runs a node again after a crash, so none does anything twice."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator
from typing import Self

from langgraph.graph import END
from langgraph.types import interrupt

from labd.agent import approval, endings, stall_detection
from labd.agent.bench_tools import bench_tools
from labd.agent.memory.updating import kept_notes, operator_notes, update
from labd.agent.model.client import Client
from labd.agent.model.protocol import Unavailable
from labd.agent.model_decider import ModelDecider
from labd.agent.observing import Observer
from labd.agent.record import record_decision, record_outcomes
from labd.agent.state import WENT_WRONG, Call, Decision, Notebook, State, blank
from labd.agent.tools import Turn, outcome
from labd.campaign.campaign import Campaign
from labd.core import events
from labd.core.errors import Failed
from labd.core.status import Decider, Status
from labd.core.text import clip, counted, span
from labd.experiment.execution import Execution
from labd.store.rows import Parameters

Next = tuple[str, State]  # the node that follows, and the changes to the state

_AFTER_A_FAILURE = ("heat_off", "note", "look_up", "recall", "suggest")  # calls that are still carried out
_ADVISE = "Advise it with `labd tell`, then run `labd resume`."


class Agent:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._experiment = execution, execution.experiment
        self._campaign = Campaign(execution)
        self._observer = Observer(execution)
        self._tools = {tool.name: tool for tool in bench_tools(execution, self._campaign)}
        self._model: ModelDecider | None = None
        self._text = execution.experiment.text

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        execution, config = self._execution, self._execution.lab.model
        async with self._campaign.opened(), contextlib.AsyncExitStack() as stack:
            if self._experiment.kind == "task":
                await asyncio.to_thread(execution.task_results.refresh)
            if self._experiment.decider == "model":
                assert config  # checked when the experiment was loaded
                # On a thread, so that the two seconds of this import delay no emergency stop.
                server = await asyncio.to_thread(importlib.import_module, "labd.agent.model.server")
                client = Client(execution, config, await stack.enter_async_context(server.connected(config)))
                self._model = ModelDecider(execution, self._campaign, self._observer, client, [*self._tools.values()])
                self._tools = {tool.name: tool for tool in self._model.tools}
            yield self

    def beginning(self) -> State:
        notebook = blank(self._experiment.file.objective)
        notebook["replan"] = self._experiment.kind == "task" and self._experiment.file.agent.plan
        return State(notebook=notebook)

    async def plan(self, state: State) -> Next:
        assert self._model
        notebook = await self._begin_thinking(state["notebook"], held=await self._execution.unheld())
        return "decide", State(notebook=await self._model.plan(notebook))

    async def reflect(self, state: State) -> Next:
        if not self._model:  # it was taken out of the lab file before a restart
            return "decide", State()
        notebook = await self._begin_thinking(state["notebook"], held=await self._execution.unheld())
        notebook = await self._model.reflect(notebook)
        return "plan" if notebook["replan"] else "decide", State(notebook=notebook)

    async def decide(self, state: State) -> Next:
        execution, campaign, notebook = self._execution, self._campaign, state["notebook"].copy()
        spent = endings.reason_to_end(execution, campaign, notebook["step"])
        if held := notebook["stalled"] >= stall_detection.HOLD_AT and not spent:
            last = clip("; ".join(notebook["recent"][-1]["lines"]), 300)
            await execution.hold(f"loop/{notebook['step']}", f"the model is getting nowhere; last: {last}", _ADVISE)
            notebook["stalled"] = stall_detection.WARN_AT
        await campaign.catch_up(self._experiment.file.agent.pending, endings.deadline(execution))
        decision = None
        while decision is None:
            held |= await execution.unheld()
            reason = endings.reason_to_end(execution, campaign, notebook["step"]) or await campaign.turn()
            if not reason:
                notebook, held = await self._begin_thinking(notebook, held=held), True  # if it comes round again
                try:
                    decision = await self._choose(notebook)
                except endings.Over as over:
                    reason = str(over)
            if reason and self._model and self._experiment.kind == "task":
                try:
                    decision = await self._model.last_turn(await self._begin_thinking(notebook, held=True), reason)
                except (Unavailable, endings.Over) as error:
                    if self._model.client.down and self._experiment.file.answers:
                        await self._hold_for_the_model(notebook["step"] + 1, str(error))
                        continue
                    reason += f"; its last turn gave no answers: {error}" if self._experiment.file.answers else ""
            if reason and not decision:
                return "conclude", _ending(reason)
        if question := await approval.question(execution, decision):
            decision["approval"] = question
        await asyncio.to_thread(record_decision, execution, notebook, decision)
        return "approve" if question else "tools", State(notebook=notebook, decision=decision)

    async def _begin_thinking(self, notebook: Notebook, *, held: bool) -> Notebook:
        self._execution.report(Status.THINKING)
        if self._model and self._experiment.kind == "campaign" and self._text != self._experiment.text:  # amended
            self._model.equip(bench_tools(self._execution, self._campaign))
            self._text, self._tools = self._experiment.text, {tool.name: tool for tool in self._model.tools}
        return await self._model.current(notebook, held=held) if self._model else notebook

    async def _choose(self, notebook: Notebook) -> Decision | None:
        """The file's own trials come first. None after a hold, when the model is to be asked again."""
        execution, step, fixed = self._execution, notebook["step"] + 1, self._fixed
        if step <= len(fixed):
            why = f"the file's trial {step} of {len(fixed)}" if len(fixed) > 1 else ""
            return _trial("fixed", fixed[step - 1], why)
        lucky = self._campaign.unconfirmed
        if lucky and lucky.parameters not in notebook["declined"] and self._experiment.space.has(lucky.parameters):
            return _trial("fixed", lucky.parameters, "a repeat of a trial that reached the target, to confirm it")
        if self._experiment.decider == "external":
            return await self._proposed(step)
        known = len(self._campaign.trials) + len(self._campaign.others)
        why = f"suggested from {counted(known, 'trial')} so far" if known else "a first look"
        if model := self._model:
            try:
                return await model.decide(notebook)
            except Unavailable as error:
                why, refused = str(error), error.refused
            if self._experiment.kind == "task":
                await self._hold_for_the_model(step, why)
                return None
            execution.emit(
                events.Fallback(f"the optimizer decides step {step}, since {why}", step=step, why=why, refused=refused)
            )
        found = await self._campaign.consult(notebook["declined"], notebook.get("advice", {}), count=1)
        parameters, _, _, reason = found.candidates[0]
        return _trial("optimizer", parameters, f"{why}; {reason}" if reason.startswith("a repeat") else why)

    @property
    def _fixed(self) -> list[Parameters]:
        return self._experiment.in_order(self._execution.run.seed)

    async def _proposed(self, step: int) -> Decision:
        """Raises Over if the program that decides has no more to propose, or does not say."""
        execution, experiment = self._execution, self._experiment
        execution.report(Status.THINKING)
        question = await execution.proposal(
            step, min(experiment.file.agent.timeout, endings.deadline(execution) - execution.now())
        )
        if question.status == "no":
            raise endings.Over(f"finished by {question.actor}")
        if question.status != "yes":
            raise endings.Over(
                endings.out_of_time(execution) or f"no trial was proposed within {span(experiment.file.agent.timeout)}"
            )
        return _trial("external", question.answer, f"proposed by {question.actor}")

    async def _hold_for_the_model(self, step: int, why: str) -> None:
        assert self._model
        remedy = f"`labd show {self._execution.run.id} --step {step}` has the exchange. `labd resume` asks again."
        await self._execution.hold(f"model/{self._model.client.requests}", why, remedy)
        self._model.client.down = False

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
        timeout = min(rule.timeout, endings.deadline(execution) - execution.now())
        question = await execution.approval(step, message, timeout)
        return {"yes": "yes", "no": f"rejected by {question.actor}"}.get(question.status, "nobody approved it in time")

    async def tools(self, state: State) -> Next:
        """One call after another. What follows a failure was meant for a bench on which it had not happened."""
        notebook, decision = state["notebook"], state["decision"]
        self._execution.report(Status.ACTING)
        outcomes, skip = [], ""
        for number, call in enumerate(decision["calls"], 1):
            if skip and call["name"] not in _AFTER_A_FAILURE:
                outcomes.append(outcome("skipped", skip))
                continue
            if call["name"] not in self._tools:  # after a restart with another lab file
                outcomes.append(outcome("skipped", "this run no longer has that tool"))
                continue
            turn = Turn(notebook["step"] + 1, number, decision["decider"], notebook)
            result = await self._tools[call["name"]].ainvoke(call["arguments"], {"configurable": {"turn": turn}})
            outcomes.append(result)
            if result["status"] in WENT_WRONG and "trial" not in result:  # a trial's cleanup leaves a fresh bench
                skip = "an earlier call did not succeed"
            elif call["name"] == "finish":
                skip = "it came after `finish`"
        if any(map(self._observer.has_a_course, outcomes)):
            return "observer", State(outcomes=outcomes)
        return await self.observer(state | State(outcomes=outcomes))  # one look is not worth a step of the graph

    async def observer(self, state: State) -> Next:
        self._execution.report(Status.OBSERVING)
        outcomes, sight = await self._observer.step(state["outcomes"])
        return "updater", State(outcomes=outcomes, sight=sight)

    async def updater(self, state: State) -> Next:
        execution, decision, outcomes = self._execution, state["decision"], state["outcomes"]
        notebook = update(state["notebook"], decision, outcomes, state["sight"], self._campaign)
        notebook["notes"] = kept_notes(operator_notes(execution))
        await asyncio.to_thread(record_outcomes, execution, notebook, decision, outcomes)
        finished = endings.finished(execution, decision, outcomes)
        spent = endings.reason_to_end(execution, self._campaign, notebook["step"])
        if finished or (spent and self._experiment.kind != "task"):
            return "conclude", State(notebook=notebook) | _ending(finished or spent)
        if spent:  # the model has its last turn
            return "decide", State(notebook=notebook)
        if self._model and notebook["step"] >= len(self._experiment.trials) and self._model.should_reflect(notebook):
            return "reflect", State(notebook=notebook)
        return "plan" if notebook["replan"] else "decide", State(notebook=notebook)

    async def conclude(self, state: State) -> Next:
        execution, campaign, notebook, reason = self._execution, self._campaign, state["notebook"], state["ending"][1]
        await asyncio.to_thread(record_decision, execution, notebook, Decision(decider="model", calls=[], why=reason))
        if any(trial.status == "pending" for trial in campaign.trials):
            execution.report(Status.ACTING)
            with contextlib.suppress(Failed):  # reported once the results are in
                await execution.teardown()  # which should not wait days for them
            execution.report(Status.OBSERVING)
        await campaign.catch_up(0, endings.deadline(execution))
        if self._experiment.kind == "campaign" and campaign.trials and campaign.goal and not campaign.goal.others:
            verdict = await campaign.verdict()
            execution.emit(events.Verdict(verdict.text, noise=verdict.noise, beats_noise=verdict.beats_noise))
        if failure := await endings.never_decided(execution):
            await execution.record(model_failure=failure.why, model_refused=failure.refused)
        ending = endings.ending(reason, campaign, notebook)
        return END, State(ending=[ending.status.value, ending.reason])


def _trial(decider: Decider, parameters: Parameters, why: str) -> Decision:
    return Decision(decider=decider, calls=[Call(name="run_trial", arguments=dict(parameters))], why=why)


def _ending(reason: str) -> State:
    return State(ending=[Status.COMPLETED.value, reason])
