"""A small MCP server on the Python SDK: `python3 orders.py`, or `python3 orders.py PORT` for HTTP."""

import sys
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("orders")
statuses: dict[int, str] = {}


class Line(BaseModel):
    item: str
    count: int


@server.tool()
def reset() -> None:
    """Puts the orders back as they were."""
    statuses.clear()
    statuses.update({41: "shipped", 42: "packed"})


@server.tool()
def get_status(order: int) -> str:
    """Gets the status of an order."""
    if order not in statuses:
        raise ToolError(f"there is no order {order}")
    return f"Order {order} is {statuses[order]}."


@server.tool()
def place_order(lines: list[Line], speed: Literal["normal", "express"] = "normal") -> str:
    """Places a new order."""
    statuses[max(statuses) + 1] = f"placed, with {len(lines)} line(s), at {speed} speed"
    return f"It is order {max(statuses)}."


@server.tool()
def cancel_order(order: int) -> str:
    """Cancels an order."""
    statuses[order] = "cancelled"
    return "It is cancelled."


if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
