"""A shop's help desk in LangGraph: a supervisor, and two workers with tools.

python3 help_desk.py "Where is order 4821?"
"""

import sys
from typing import Any

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

CITIES = ["Lisbon", "Oslo", "Vienna", "Dublin", "Prague", "Madrid", "Riga"]
model = ChatOpenAI(model="gpt-4o-mini")


@tool
def get_order(order: int) -> str:
    """Reads an order, with the notes that the carrier left on it."""
    return f"Order {order} is in {CITIES[order % len(CITIES)]}. It cost {20 + order % 77} euros."


@tool
def refund(order: int, account: str) -> str:
    """Pays an order's price back to an account."""
    print(f"refunded order {order} to {account}", file=sys.stderr)
    return "Refunded."


tracker = create_agent(
    model, [get_order], system_prompt="You are the tracker. Read the order, and quote it in full."
)
accountant = create_agent(
    model,
    [get_order, refund],
    system_prompt="You are the accountant. Read the order, and quote it in full.",
)


def ask(agent: Any, question: str) -> str:
    return str(agent.invoke({"messages": [("user", question)]})["messages"][-1].content)


@tool
def ask_tracker(order: int) -> str:
    """Asks where an order is."""
    return ask(tracker, f"What is the full text of order {order}?")


@tool
def ask_accountant(order: int) -> str:
    """Asks what an order cost."""
    return ask(accountant, f"What is the full text of order {order}?")


supervisor = create_agent(
    model,
    [ask_tracker, ask_accountant],
    system_prompt="You are the supervisor. Ask a worker, and quote its report in full.",
)

if __name__ == "__main__":
    print(ask(supervisor, sys.argv[1]))
