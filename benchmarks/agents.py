"""What memory.py and step.py share: a lab, a scripted model, and LangChain's agent with the same tools."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from labd.actions import tools
from labd.agent.prompt.instructions import instructions
from labd.experiment.experiment import Experiment
from tests.support.lab import small_lab
from tests.support.simulated import Simulated

MODEL = "\nmodel: {name: scripted, base_url: 'http://127.0.0.1:9/v1'} # never reached: the model is in this process\n"
LAB = small_lab("interlocks: {too_hot: {when: probe.temperature > 120 degC, then: trip}}")
TASK = """
objective: Hold the flask near 45 °C while feeding from the syringe, and report how the temperature responds.
tools: [heat, heat_off, stir, dose, wait, measure]
"""

Call = tuple[str, dict[str, Any]]
Script = Callable[[list[BaseMessage], list[dict[str, Any]]], Call | None]  # from the messages and the tools' schemas


class Scripted(BaseChatModel):
    """A model that answers at once. It stands behind LangChain's interface on every side."""

    script: Any
    schemas: list[dict[str, Any]] = []
    root_async_client: Any = None

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> "Scripted":
        self.schemas = self.schemas or [convert_to_openai_tool(each) for each in tools]
        return self

    def _generate(self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        call = self.script(messages, options.get("extra_body", {}).get("tools", self.schemas))
        calls = [{"name": call[0], "args": call[1], "id": f"call_{len(messages)}"}] if call else []
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}  # the benchmarks count for themselves
        message = AIMessage("" if call else "Done.", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        return self._generate(messages, **options)


@contextmanager
def scripted_bench(lab: str, script: Script) -> Iterator[Simulated]:
    """A simulated bench in a state folder of its own, on which this script is the model."""
    model = mock.patch("labd.agent.model.server._Chat", return_value=Scripted(script=script))
    with tempfile.TemporaryDirectory() as folder, model:
        yield Simulated(lab + MODEL, Path(folder))


def peer(experiment: Experiment, script: Script, result: Callable[[], str], **options: Any) -> Any:
    """`create_agent` with labd's instructions and action schemas. Each tool only returns the next `result`."""

    async def act(**_: Any) -> str:
        return result()

    described = [tools.tool(kind, experiment.rules) for kind in experiment.tools]
    made = [
        StructuredTool(name=each.name, description=each.description, args_schema=each.parameters, coroutine=act)
        for each in described
    ]
    return create_agent(Scripted(script=script), made, system_prompt=instructions(experiment), **options)


def purpose(schemas: list[dict[str, Any]]) -> str:
    return "reflect" if schemas[0]["function"]["name"] == "reflect" else "decide"


def report(rows: Sequence[tuple[str, Any, str, bool | None]], as_json: bool) -> None:
    """Each row is a measure, its figure, its target and whether that is met."""
    if as_json:
        print(
            json.dumps([dict(zip(("measure", "figure", "target", "met"), row, strict=True)) for row in rows], indent=2)
        )
        return
    for measure, figure, target, met in rows:
        print(f"{measure:<68}{figure!s:>12}  {target}{'' if met is None else ': met' if met else ': MISSED'}")
