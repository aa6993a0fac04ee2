"""LangGraph, on a chain of three agents that only copy. It judges and records nothing."""

from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph

from . import seconds


class State(TypedDict):
    note: str


def copy(state: State) -> State:
    return {"note": state["note"]}


def turns_a_second() -> float:
    graph: Any = StateGraph(State)
    graph.add_sequence([(name, copy) for name in ("analyst", "writer", "checker")])
    chain = graph.add_edge(START, "analyst").add_edge("checker", END).compile()
    notes = [{"note": f"Order {at} is for Delhi. The van comes Monday."} for at in range(1000)]
    one_by_one = seconds(lambda: [chain.invoke(note) for note in notes], 2)
    return 3 * len(notes) / min(one_by_one, seconds(lambda: chain.batch(notes)))
