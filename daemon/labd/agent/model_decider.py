"""The three things that the model is asked to do: decide, plan and reflect."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field

from labd.agent.endings import Over, deadline
from labd.agent.finishing import finish_tool
from labd.agent.lookups import notebook_tools
from labd.agent.memory.digest import digest
from labd.agent.memory.learnings import contradict, learn
from labd.agent.memory.recall import Library
from labd.agent.memory.results import Kept
from labd.agent.memory.updating import RECENT, kept_notes, operator_notes
from labd.agent.model.client import Client
from labd.agent.model.protocol import Prompt, Unavailable
from labd.agent.observing import Observer
from labd.agent.prompt import context
from labd.agent.prompt.instructions import goal, instructions
from labd.agent.state import Decision, Learning, Notebook, PlanItem
from labd.agent.suggesting import suggest_tool
from labd.agent.tools import Tool, Whole, arguments, make_tool
from labd.campaign.campaign import Campaign
from labd.core.text import clip, span
from labd.experiment.execution import Execution

PLAN_ITEMS = 8
NEW_LEARNINGS = 3  # from one reflection
SURPRISE_GAP = 3  # steps between two reflections, at least, so that a run of failures does not double the cost
_LEARNING = arguments(text=str, steps=NotRequired[list[Whole]])
_REFLECTION = arguments(learnings=NotRequired[list[_LEARNING]], disproved=NotRequired[list[str]])  # type: ignore[valid-type]
_NEXT = {"task": "Choose the next step.", "campaign": "Call `run_trial` with the parameters to try next."}
_REFLECT = make_tool("reflect", "Revise the learnings.", _REFLECTION)
_SUMMARIZE = make_tool("reflect", "Replace the summary.", arguments(summary=str))


class ModelDecider:
    def __init__(
        self, execution: Execution, campaign: Campaign, observer: Observer, client: Client, bench_tools: Sequence[Tool]
    ) -> None:
        self._execution, self._campaign, self._observer, self.client = execution, campaign, observer, client
        self._experiment, self._config = execution.experiment, execution.experiment.file.agent
        self._kept = Kept(execution)
        self.equip(bench_tools)

    def equip(self, bench_tools: Sequence[Tool]) -> None:
        """From the file as it is now."""
        execution, campaign, observer, client = self._execution, self._campaign, self._observer, self.client
        self.tools = [
            *bench_tools,
            *([suggest_tool(campaign)] if self._experiment.kind == "campaign" else []),
            *notebook_tools(execution, campaign, observer, Library(execution, client)),
            finish_tool(execution),
        ]
        self._system = instructions(self._experiment)

    async def current(self, notebook: Notebook, *, held: bool) -> Notebook:
        """With what has happened since the last step: notes, late results, and work done by hand in a pause."""
        notebook = notebook.copy()
        notebook["notes"] = kept_notes(operator_notes(self._execution))
        seen_at = notebook["recent"][-1]["at"] if notebook["recent"] else -math.inf
        if held or not 0 <= self._execution.now() - seen_at < self._execution.lab.poll:
            notebook["bench"] = self._observer.facts(await self._execution.present())
        if self._experiment.kind == "task":
            self._execution.task_results.refresh()
        self._kept.catch_up(notebook["step"])
        if self._campaign.late or self._campaign.others:
            notebook["trials"] = digest(self._campaign)
        return notebook

    async def decide(self, notebook: Notebook) -> Decision:
        """Raises Unavailable or Over."""
        prompt = self._prompt(notebook, _NEXT[self._experiment.kind])._replace(example=notebook["last_call"])
        reply = await self.client.ask(notebook["step"] + 1, "decide", prompt, self.tools)
        return Decision(decider="model", calls=reply.calls, why=reply.why)

    async def last_turn(self, notebook: Notebook, reason: str) -> Decision:
        """With only `finish`, so that what was found is not lost with the budget. Raises Unavailable or Over."""
        prompt = self._prompt(notebook, f"This is your last turn, since {reason}. Call `finish` with what you have.")
        tools = [finish_tool(self._execution, last_turn=True)]
        reply = await self.client.ask(notebook["step"] + 1, "decide", prompt, tools, last=True)
        return Decision(decider="model", calls=reply.calls[:1], why=reply.why, last=reason)

    async def plan(self, notebook: Notebook) -> Notebook:
        """If the model gives no plan, the run goes on with the old one."""
        actions = self._experiment.tools
        item = arguments(text=str, tool=Literal[(*actions, "finish")])
        steps = Annotated[list[item], Field(max_length=PLAN_ITEMS)]  # type: ignore[valid-type]
        tool = make_tool("plan", "Set the plan.", arguments(steps=steps))
        usable = " ".join(f"{each.name}: {each.description}" for each in self.tools if each.name in actions)
        again = "The last step went wrong. " if notebook["plan"] else ""
        ask = f"Call `plan` with what remains to be done, in at most {PLAN_ITEMS} steps of one tool each."
        answer = await self._consult(notebook, tool, f"{again}{ask} {usable}")
        notebook = notebook | {"replan": self.client.down}
        if answer:
            done = [item for item in notebook["plan"] if item["done"]][-PLAN_ITEMS:]
            new = [PlanItem(text=clip(each["text"], 120), tool=each["tool"], done=False) for each in answer["steps"]]
            notebook["plan"] = done + new
        return notebook

    def should_reflect(self, notebook: Notebook) -> bool:
        every, since = self._config.reflect_every, notebook["step"] - notebook["reflected"]
        if self._config.memory == "summary":  # before a step leaves the window
            return since >= RECENT
        wanted = every and self._config.memory == "state"
        return bool(wanted and (since >= every or (notebook["surprise"] and since >= SURPRISE_GAP)))

    async def reflect(self, notebook: Notebook) -> Notebook:
        if self._config.memory == "summary":
            tool = _SUMMARIZE
            ask = "Call `reflect` with a summary of the whole run so far, in at most 150 words."
        else:
            tool = _REFLECT
            surprise = f"Unexpected: {notebook['surprise']}\n" if notebook["surprise"] else ""
            ask = (
                f"{surprise}Call `reflect` with up to {NEW_LEARNINGS} short rules that the results support, each with"
                " the steps that show it, and with the text of any learning that they disprove."
            )
        answer = await self._consult(notebook, tool, ask) or {}
        notebook, step = notebook.copy(), notebook["step"]
        notebook["reflected"], notebook["surprise"] = step, ""
        notebook["summary"] = clip(answer.get("summary", notebook["summary"]), 1200)
        notebook["learnings"] = contradict(notebook["learnings"], answer.get("disproved", ()))
        for each in answer.get("learnings", [])[:NEW_LEARNINGS]:
            evidence = sorted({number for number in each.get("steps", ()) if 0 < number <= step})[-4:]
            confidence = round(0.4 + 0.1 * len(evidence), 1)
            new = Learning(text=each["text"], confidence=confidence, evidence=evidence or [step], source="reflection")
            notebook["learnings"] = learn(notebook["learnings"], new, notebook["objective"])
        return notebook

    async def _consult(self, notebook: Notebook, tool: Tool, ask: str) -> dict[str, Any] | None:
        """The run can do without the answer. A budget or a server that has given out shows at the decision."""
        if not self.client.down:
            with contextlib.suppress(Unavailable, Over):
                prompt = self._prompt(notebook, ask)
                reply = await self.client.ask(notebook["step"] + 1, tool.name, prompt, [tool], attempts=2)
                return reply.calls[0]["arguments"]
        return None

    def _prompt(self, notebook: Notebook, ask: str) -> Prompt:
        execution, experiment = self._execution, self._experiment

        def history() -> Iterator[str]:
            for number, line in execution.store.steps.observations(execution.run.id, notebook["step"]):
                yield f"step {number}: {line}"

        told = context.build(notebook, self._kept, self._config, goal(experiment), history)
        left = deadline(execution) - execution.now()
        time = f"{span(execution.now() - (execution.run.started or 0))} in"
        time += f", {span(max(left, 0))} left" if left < math.inf else ""
        if experiment.kind == "campaign":
            time += f"; {experiment.steps - len(self._campaign.trials)} trials left at most"
        step = notebook["step"] + 1
        return Prompt(self._system, f"{told}\nStep {step} of at most {max(experiment.steps, step)}; {time}. {ask}")
