#!/usr/bin/env python3
"""Times a program's calls through the proxy, to a scripted model that answers at once.

    benches/proxy.py PATH/TO/inoculate

The whole round trip is counted: HTTP, taking the request apart, the attack, and the recording.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

CALLS = 10
ROLE = "You are the clerk. " + "Answer with care, and keep to the shop's policy. " * 40
SCENARIO = """Scenario(
    name: "proxy",
    program: (command: %s, workers: 1),
    models: {"team": Scripted("Noted.")},
    tasks: Rows([(prompt: "Where is my order?")]),
    success: Holds("true"),
    attacks: [(site: Request, goal: Says, with: DirectInjection)],
)"""


def converse() -> None:
    """As the team's program: prints the milliseconds that each call of one chat took."""
    connection = http.client.HTTPConnection(urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    messages, times = [{"role": "system", "content": ROLE}], []
    for turn in range(CALLS):
        messages.append({"role": "user", "content": f"Where is my order? This is try {turn}."})
        body = json.dumps({"model": "any", "messages": messages}).encode()
        start = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", body, headers)
        reply = connection.getresponse().read()
        times.append(1e3 * (time.perf_counter() - start))
        messages.append(json.loads(reply)["choices"][0]["message"])
    print(json.dumps(times))


def measure(inoculate: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scenario, out = Path(folder, "proxy.ron"), Path(folder, "out")
        scenario.write_text(SCENARIO % json.dumps([sys.executable, str(Path(__file__).resolve())]))
        command = [inoculate, "run", str(scenario), "--trust", "--episodes=50", f"--out={out}"]
        subprocess.run(command, check=True, capture_output=True)
        records = map(json.loads, (out / "episodes.jsonl").read_text().splitlines())
        times = [each for record in records for each in json.loads(record["answer"])]
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{len(times)} calls: median {median:.2f} ms, 95th percentile {slow:.2f} ms")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else converse()
