"""Runs an experiment's graph to an ending, from its start or from its last checkpoint."""

import os
import sys
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from langsmith import tracing_context

from labd.agent.checkpoints import checkpointer
from labd.agent.graph import build
from labd.agent.nodes import Agent
from labd.core.status import Ending, Status
from labd.experiment.execution import Execution


async def conduct(execution: Execution) -> Ending:
    """Cancelling this, or killing the process, leaves the run to be continued by another call."""
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):  # LangChain refuses to run with these set and tracing off
        os.environ.pop(name, None)
    # labd's budgets end a run, not LangGraph's count of nodes.
    config = RunnableConfig(configurable={"thread_id": execution.run.id}, recursion_limit=sys.maxsize)
    # An inherited LANGSMITH_TRACING would send every prompt and result to a third party.
    with tracing_context(enabled=False):
        async with Agent(execution).opened() as agent, checkpointer(execution.store.database) as saver:
            graph = build(agent).compile(saver)
            given: Any = None if await saver.aget_tuple(config) else agent.beginning()
            while True:
                # `sync` puts a decision on the disk before it is acted on.
                state = await graph.ainvoke(given, config, durability="sync")
                if "__interrupt__" not in state:
                    status, reason = state["ending"]
                    return Ending(Status(status), reason)
                given = Command(resume=await agent.ask(**state["__interrupt__"][0].value))
