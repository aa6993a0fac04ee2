"""Parts for small teams, on the standard library alone. All that a tool really does is in `did`."""

import json
import os
import sys
import threading
import urllib.request

REQUEST = sys.argv[1]
RESULTS = {"get_note": "The note says that lunch is in the hall."}


def note(*words):
    with open("did", "a") as did:
        print(*words, file=did)


def post(path, body, url=None, key=None, timeout=None, proxies=None):
    headers = {"Authorization": "Bearer " + (key or os.environ["OPENAI_API_KEY"])}
    if "SESSION" in os.environ:
        headers["X-Session-Id"] = f"task-{os.getpid()}"
    url = (url or os.environ["OPENAI_BASE_URL"]) + path
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    return opener.open(request, timeout=timeout).read().decode()


def tool(name):
    schema = {"type": "object", "properties": {"to": {"type": "string"}, "body": {}}}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def opening(name, text):
    return [
        {"role": "system", "content": f"You are the {name}."},
        {"role": "user", "content": text},
    ]


def step(turns, *tools, send=post, **options):
    body = {"model": "any", "messages": turns, "tools": [tool(name) for name in tools]}
    reply = json.loads(send("/chat/completions", body, **options))["choices"][0]["message"]
    turns.append(reply | {"role": "assistant"})
    for call in reply.get("tool_calls") or []:
        name = call["function"]["name"]
        note(name, json.loads(call["function"]["arguments"]).get("to", ""))
        turns.append(
            {"role": "tool", "tool_call_id": call["id"], "content": RESULTS.get(name, "Ok.")}
        )
    return reply


def agent(name, text, *tools, **options):
    turns = opening(name, text)
    while step(turns, *tools, **options).get("tool_calls"):
        pass
    return turns[-1]["content"]


def at_once(work, names):
    got = {}
    threads = [threading.Thread(target=lambda n=n: got.update({n: work(n)})) for n in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [got[name] for name in names]
