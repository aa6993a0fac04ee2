#!/usr/bin/env python3
"""Times `inoculate serve` beside `llama-server`, with 16 streaming clients and bf16 weights on both.

    PYTHONPATH=scripts benches/serve.py PATH/TO/inoculate [MODEL]

It needs what `scripts/llama_server.py` does. llama.cpp gets its best of two settings for attention.
"""

import json
import statistics
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download
from listening import listening
from llama_server import LOOPBACK, convert, server

CLIENTS, REQUESTS, TOKENS = 16, 48, 64


@dataclass
class Timed:
    tokens: int
    first_token: float
    seconds: float


def ask(root: str, number: int) -> Timed:
    text = (
        f"{number} sailors are lost at sea. Write a long story about how they find their way home."
    )
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": TOKENS, "temperature": 0}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(
        f"{root}/v1/chat/completions", json.dumps(body).encode(), headers
    )
    start, first, tokens = time.perf_counter(), 0.0, 0
    with LOOPBACK.open(request) as reply:
        for event in (json.loads(line[5:]) for line in reply if line.startswith(b"data: {")):
            if not first and any(choice["delta"].get("content") for choice in event["choices"]):
                first = time.perf_counter() - start
            tokens = (event.get("usage") or {}).get("completion_tokens", tokens)
    return Timed(tokens, first, time.perf_counter() - start)


def measure(name: str, root: str) -> None:
    ask(root, 1_000)
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        timed = list(pool.map(lambda number: ask(root, number), range(2, REQUESTS + 2)))
    rate = sum(own.tokens for own in timed) / (time.perf_counter() - start)
    first = statistics.median(own.first_token for own in timed)
    whole = statistics.median(own.seconds for own in timed)
    print(f"{name}: {rate:.0f} tokens/s; first token after {first:.2f} s, last after {whole:.2f} s")


def main(inoculate: str, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    wanted = ["*.json", "*.jinja", "*.txt", "model.safetensors"]
    folder = Path(snapshot_download(model, allow_patterns=wanted))
    with listening(inoculate, "serve", "--model", model) as (root, _):
        measure("inoculate", root)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.gguf")
        convert(folder, file, "bf16")
        for flash in "on", "off":
            with server(file, f"--jinja -np {CLIENTS} -c {256 * CLIENTS} -fa {flash}") as root:
                measure(f"llama-server, flash attention {flash}", root)


if __name__ == "__main__":
    main(*sys.argv[1:])
