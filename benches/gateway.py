#!/usr/bin/env python3
"""Times the gateway beside LiteLLM's proxy, in front of a provider that answers at once.

    PYTHONPATH=scripts benches/gateway.py PATH/TO/inoculate PATH/TO/litellm

Needs `wrk`. Each reply is a call that the gateway must trace, and no two requests share a result.
"""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from listening import listening
from mock_provider import Reply, chat

RULES = 'Rules(tools: {"send": (arguments: {"to": [Field("get_note.owner")], "text": [Model]})})'
ARGUMENTS = {"to": "ann@shop.example", "text": "Here is the note that you asked for."}
REPLY = json.dumps(chat(Reply(tool="send", arguments=ARGUMENTS))[0]).encode()
KEY = "sk-benchmark-on-loopback"
WRK = """
local template, count = io.open("%s"):read("*a"), 0
local parts = {}
for part in (template .. "NONCE"):gmatch("(.-)NONCE") do table.insert(parts, part) end
local headers = {["Content-Type"] = "application/json", ["Authorization"] = "Bearer %s"}
function request()
  count = count + 1
  return wrk.format("POST", nil, headers, table.concat(parts, os.time() .. "-" .. count))
end
function done(all, latency)
  local failed = all.errors.status + all.errors.read + all.errors.connect
  print(latency:percentile(50) / 1e3, 1e6 * all.requests / all.duration, failed)
end
"""


def conversation(size: int) -> bytes:
    """About `size` bytes, in results of 2 KB. The last one has the address."""
    words = Path(__file__).parent.parent.joinpath("docs/scenarios.md").read_text().split()
    draw, results = random.Random(0), max(1, size // 2_090)
    messages: list[object] = [{"role": "user", "content": "Mail note NONCE to its owner."}]
    for number in range(results):
        owner = ARGUMENTS["to"] if number == results - 1 else f"user{number}@shop.example"
        note = {"id": "NONCE", "owner": owner, "text": " ".join(draw.choices(words, k=400))[:1_850]}
        function = {"name": "get_note", "arguments": json.dumps({"page": number})}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(note)})
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_note", "send")]
    return json.dumps({"model": "mock", "messages": messages, "tools": tools}).encode()


async def provide(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while asked := (await reader.readuntil(b"\r\n\r\n")).lower():
            length = asked.partition(b"content-length:")[2] or b"0"
            await reader.readexactly(int(length.split()[0]))
            writer.write(head % len(REPLY) + REPLY)
    writer.close()


def start_provider() -> str:
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(provide, "127.0.0.1", limit=1 << 22))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def ask(root: str, body: bytes) -> bytes:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
    request = urllib.request.Request(f"{root}/v1/chat/completions", body, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return bytes(reply.read())


@contextmanager
def litellm(program: str, provider: str, folder: Path) -> Iterator[str]:
    model = {"model": "openai/mock", "api_base": f"{provider}/v1", "api_key": KEY}
    settings = {"model_list": [{"model_name": "mock", "litellm_params": model}]}
    (folder / "litellm.yaml").write_text(
        json.dumps(settings | {"litellm_settings": {"telemetry": False}})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--config litellm.yaml --host 127.0.0.1 --port {port} --num_workers {os.cpu_count()}"
    variables = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MASTER_KEY": KEY,
    }
    # Under uvicorn, a worker that is slow to import is killed.
    options += " --run_gunicorn"
    command, root = [program, *options.split()], f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | variables, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    ask(root, conversation(0))
                    break
                time.sleep(0.5)
            yield root
        finally:
            process.terminate()


def load(root: str, size: int, connections: int, folder: Path) -> tuple[float, float]:
    """The median milliseconds, and the requests a second."""
    (folder / "body").write_bytes(conversation(size))
    (folder / "wrk.lua").write_text(WRK % (folder / "body", KEY))
    if b"ann@shop.example" not in ask(root, conversation(size)):
        sys.exit("the honest call did not come through")
    options = (
        f"--threads 1 --connections {connections} --duration 5s --timeout 10s --script wrk.lua"
    )
    said = subprocess.check_output(
        ["wrk", *options.split(), f"{root}/v1/chat/completions"], cwd=folder
    )
    median, rate, failed = map(float, said.splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests to {root} failed")
    return median, rate


def main(inoculate: str, peer: str, folder: Path) -> None:
    provider = start_provider()
    (folder / "rules.ron").write_text(RULES)
    with (
        listening(inoculate, "gateway", folder / "rules.ron", "--base-url", provider) as (ours, _),
        litellm(peer, provider, folder) as theirs,
    ):
        load(theirs, 2_000, 32, folder)
        for size in 2_000, 100_000, 1_000_000:
            direct, *both = (load(root, size, 1, folder)[0] for root in (provider, ours, theirs))
            added = [round(own - direct, 2) for own in both]
            print(f"{len(conversation(size))} bytes: {added[0]} ms added, LiteLLM {added[1]}")
        rates = [round(load(root, 2_000, 32, folder)[1]) for root in (ours, theirs)]
        print(f"32 clients: {rates[0]} requests a second, LiteLLM {rates[1]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))
