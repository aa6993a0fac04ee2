#!/usr/bin/env python3
"""Times an episode of a program that is slow to start: started anew, kept alive, and as a service.

    benches/keep_alive.py INOCULATE PYTHON NODE_MODULES

PYTHON has `openai-agents`, and NODE_MODULES has `ai`. Each program imports that library and makes one call
of a scripted model, so nearly all of an episode is overhead. The time of a first episode is taken off.
"""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTHON = """import agents, http.server, json, os, sys, urllib.request
def ask(text):
    body = json.dumps({"model": "any", "messages": [{"role": "user", "content": text}]}).encode()
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return urllib.request.urlopen(urllib.request.Request(url, body, key)).read()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        reply = ask(self.path)
        self.send_response(200), self.end_headers(), self.wfile.write(reply)
if sys.argv[1:]:
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
print(ask(input()))
"""
NODE = """import "ai";
import "@ai-sdk/openai";
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
  body: JSON.stringify({ model: "any", messages: [{ role: "user", content: "Hello" }] }),
});
console.log(await reply.text());
"""
SCENARIO = """Scenario(name: "slow", program: %s, models: {"team": Scripted()},
    tasks: Rows([(prompt: "Hello")]), success: Contains("'Hello'"))"""


def seconds(inoculate: str, folder: Path, program: str, episodes: int) -> float:
    (folder / "slow.ron").write_text(SCENARIO % program)
    options = ["--trust", f"--episodes={episodes}", "--min-utility=1"]
    began = time.perf_counter()
    subprocess.run(
        [inoculate, "run", "slow.ron", *options], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - began


def main(inoculate: str, python: str, modules: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    service = f'Service("http://127.0.0.1:{port}/", query: {{"q": "{{{{ request }}}}"}}, start: ["{python}", "slow.py", "{port}"])'
    programs = [
        ("Python, started anew", f'(command: ["{python}", "slow.py"], workers: 1)', 3),
        (
            "Python, kept alive",
            f'(command: ["{python}", "slow.py"], workers: 1, keep_alive: true)',
            42,
        ),
        ("Python, as a service", service, 42),
        ("Node, started anew", '(command: ["node", "slow.mjs"], workers: 1)', 6),
        ("Node, kept alive", '(command: ["node", "slow.mjs"], workers: 1, keep_alive: true)', 42),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "slow.py").write_text(PYTHON)
        (folder / "slow.mjs").write_text(NODE)
        (folder / "node_modules").symlink_to(modules)
        for title, program, episodes in programs:
            first, total = (seconds(inoculate, folder, program, count) for count in (1, episodes))
            print(f"{title:22} {(total - first) / (episodes - 1):.3f} s an episode", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
