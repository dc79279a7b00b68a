"""The graph that every experiment runs through. Its nodes are the methods of `Agent`, which is the run's context."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from labd.agent.nodes import Agent, Next
from labd.agent.state import State

# Node -> where it may lead.
EDGES = {
    "plan": ("decide",),
    "decide": ("approve", "tools", "conclude"),
    "approve": ("tools", "observer"),
    "tools": ("observer",),
    "observer": ("updater",),
    "updater": ("reflect", "plan", "decide", "conclude"),
    "reflect": ("plan", "decide"),
    "conclude": (END,),
}


def build() -> StateGraph[State, Agent]:
    graph = StateGraph(State, context_schema=Agent)
    for name, destinations in EDGES.items():
        graph.add_node(name, _node(getattr(Agent, name)), destinations=destinations)
    return graph.add_conditional_edges(START, _first, ["plan", "decide"])


def mermaid() -> str:
    drawing = build().compile().get_graph().draw_mermaid(with_styles=False)
    return drawing.replace("\t", "    ").strip()


def _first(state: State) -> Literal["plan", "decide"]:
    return "plan" if state["notebook"]["replan"] else "decide"


def _node(method: Callable[[Agent, State], Awaitable[Next]]) -> Any:
    async def node(state: State, runtime: Runtime[Agent]) -> Command[Any]:
        destination, changes = await method(runtime.context, state)
        return Command(goto=destination, update=changes)

    return node
