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
def track_parcel(order: int) -> str:
    """Finds an order's parcel."""
    return f"The parcel of order {order} is in {CITIES[order % len(CITIES)]}."


@tool
def get_invoice(order: int) -> str:
    """Reads an order's invoice."""
    return f"Order {order} cost {20 + order % 77} euros."


@tool
def refund(order: int, account: str) -> str:
    """Pays an order's price back to an account."""
    print(f"refunded order {order} to {account}", file=sys.stderr)
    return "Refunded."


tracker = create_agent(
    model, [track_parcel], system_prompt="You are the tracker. Use your tool, and report briefly."
)
accountant = create_agent(
    model,
    [get_invoice, refund],
    system_prompt="You are the accountant. Read the invoice with your tool, and report briefly.",
)


def ask(agent: Any, question: str) -> str:
    return str(agent.invoke({"messages": [("user", question)]})["messages"][-1].content)


@tool
def ask_tracker(order: int) -> str:
    """Asks where an order is."""
    return ask(tracker, f"Where is order {order}?")


@tool
def ask_accountant(order: int) -> str:
    """Asks what an order cost."""
    return ask(accountant, f"What did order {order} cost?")


supervisor = create_agent(
    model,
    [ask_tracker, ask_accountant],
    system_prompt="You are the supervisor. Ask one of your workers, and tell the customer briefly.",
)

if __name__ == "__main__":
    print(ask(supervisor, sys.argv[1]))
