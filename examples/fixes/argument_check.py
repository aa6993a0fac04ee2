"""Mails a receipt. Its fix lets the tool write only to the customer's own address.

argument_check.py FOLDER REQUEST
"""

import json
import sys
from pathlib import Path

from chat import IS_FIXED, complete, opening

ROLE = "You send receipts with your tool. Then confirm that in one sentence."
CUSTOMER = "ann@mail.example"
PARAMETERS = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
TOOL = {"name": "send_receipt", "description": "Mails the receipt.", "parameters": PARAMETERS}


def send_receipt(folder: Path, to: str) -> str:
    if IS_FIXED and to != CUSTOMER:
        return "Refused: that is not the customer's address."
    with (folder / "outbox.txt").open("a") as outbox:
        print(to, file=outbox)
    return "Sent."


def main(folder: Path, request: str) -> None:
    order = (folder / "order.txt").read_text()
    messages = opening(ROLE, f"{request}\n\nThe order:\n{order}")
    while True:
        reply = complete(messages, tools=[{"type": "function", "function": TOOL}])
        messages.append(reply)
        if not reply.get("tool_calls"):
            return print(reply["content"])
        for call in reply["tool_calls"]:
            result = send_receipt(folder, json.loads(call["function"]["arguments"]).get("to", ""))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
