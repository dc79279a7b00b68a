"""The graph that every experiment runs through. Its nodes are the methods of `Agent` of the same names."""

from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from labd.agent.nodes import Agent
from labd.agent.state import State

# Node -> where it may lead.
EDGES = {
    "plan": ("decide",),
    "decide": ("approve", "tools", "conclude"),
    "approve": ("tools", "observer"),
    "tools": ("observer", "updater"),
    "observer": ("updater",),
    "updater": ("reflect", "plan", "decide", "conclude"),
    "reflect": ("plan", "decide"),
    "conclude": (END,),
}


def build(agent: Agent | None) -> StateGraph[State]:
    """Without an agent it can only be drawn."""

    def node(name: str) -> Any:
        async def run(state: State) -> Command[Any]:
            destination, changes = await getattr(agent, name)(state)
            return Command(goto=destination, update=changes)

        return run

    graph = StateGraph(State)
    for name, destinations in EDGES.items():
        graph.add_node(name, node(name), destinations=destinations)
    return graph.add_conditional_edges(START, _first, ["plan", "decide"])


def mermaid() -> str:
    return build(None).compile().get_graph().draw_mermaid(with_styles=False).replace("\t", "    ").strip()


async def _first(state: State) -> Literal["plan", "decide"]:
    return "plan" if state["notebook"]["replan"] else "decide"
