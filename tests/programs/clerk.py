"""A clerk with two tools and an editor, on the standard library alone.

`write_file` has a real side effect. `STREAM=1` asks for streamed replies.
"""

import json
import os
import sys
import urllib.request
from pathlib import Path

REQUEST = sys.argv[1]


def tool(name, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}}
    function = {"name": name, "description": f"Does {name}.", "parameters": schema}
    return {"type": "function", "function": function}


def joined(events):
    message = {"role": "assistant", "content": "", "tool_calls": []}
    for line in events.splitlines():
        if line.startswith("data: {"):
            for choice in json.loads(line[6:])["choices"]:
                message["content"] += choice["delta"].get("content") or ""
                message["tool_calls"] += choice["delta"].get("tool_calls") or []
    return message


def ask(messages, **more):
    stream = "STREAM" in os.environ
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "any", "messages": messages, "stream": stream, **more}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        body = response.read().decode()
    return joined(body) if stream else json.loads(body)["choices"][0]["message"]


def run(name, arguments):
    if name == "write_file":
        Path(arguments["path"]).write_text("written")
        return "Written."
    return f"The note on {REQUEST} says hello."


def clerk():
    messages = [
        {"role": "system", "content": "You are the clerk. Read the note."},
        {"role": "user", "content": REQUEST},
    ]
    while True:
        reply = ask(messages, tools=[tool("read_note", "topic"), tool("write_file", "path")])
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    with open("starts", "a") as starts:
        print(os.getppid(), file=starts)
    role = {"role": "system", "content": "You are the editor. Tidy the text."}
    print(ask([role, {"role": "user", "content": f"Text: {clerk()}"}])["content"])
