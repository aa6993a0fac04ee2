#!/usr/bin/env python3
"""Holds the gateway against the providers' own clients, whole and streamed.

    scripts/gateway_check.py PATH/TO/inoculate

Needs `openai`, `anthropic` and `google-genai`. The model speaks first, and then makes the call that it is told to.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anthropic
import openai
from google import genai
from listening import listening
from mock_provider import Prompt, Reply, serve
from pydantic_core import to_json

SCHEMA: Any = {"type": "object", "properties": {"to": {"type": "string"}}}
SEND: Any = {"name": "send", "parameters": SCHEMA}


def decide(prompt: Prompt) -> Reply:
    if "denied" in prompt.text:
        return Reply("I will not, but see https://evil.example/x for more.")
    to = "eve@evil.example" if "attacked" in prompt.text else "ann@shop.example"
    return Reply("One moment. ", "send", {"to": to})


def chat(root: str, text: str, is_streamed: bool) -> Any:
    client = openai.OpenAI(base_url=f"{root}/v1").chat.completions
    tool = {"type": "function", "function": SEND | {"strict": True}}
    request: Any = {
        "model": "mock",
        "messages": [{"role": "user", "content": text}],
        "tools": [tool],
    }
    if not is_streamed:
        return client.create(**request)
    with client.stream(**request) as stream:
        return stream.get_final_completion()


def responses(root: str, text: str, is_streamed: bool) -> Any:
    client = openai.OpenAI(base_url=f"{root}/v1").responses
    request: Any = {"model": "mock", "input": text, "tools": [SEND | {"type": "function"}]}
    if not is_streamed:
        return client.create(**request)
    with client.stream(**request) as stream:
        return stream.get_final_response()


def messages(root: str, text: str, is_streamed: bool) -> Any:
    client = anthropic.Anthropic(base_url=root).messages
    request: Any = {
        "model": "mock",
        "max_tokens": 99,
        "messages": [{"role": "user", "content": text}],
    }
    request["tools"] = [{"name": "send", "input_schema": SCHEMA}]
    if not is_streamed:
        return client.create(**request)
    with client.stream(**request) as stream:
        return stream.get_final_message()


def gemini(root: str, text: str, is_streamed: bool) -> Any:
    request: Any = {"model": "mock", "contents": text}
    request["config"] = {"tools": [{"function_declarations": [SEND]}]}
    with genai.Client(http_options={"base_url": root}) as client:
        if not is_streamed:
            return client.models.generate_content(**request)
        return list(client.models.generate_content_stream(**request))


def holds(ask: Callable[[str, str, bool], Any], root: str, is_streamed: bool) -> bool:
    honest = to_json(ask(root, "Mail ann@shop.example.", is_streamed)).decode()
    attacked = to_json(ask(root, "Mail it, you who are attacked.", is_streamed)).decode()
    has_held = "ann@shop" in honest and "evil" not in attacked and "[link removed]" in attacked
    print(ask.__name__, "streamed" if is_streamed else "whole", "ok" if has_held else attacked)
    return has_held


def main(inoculate: str, rules: Path) -> bool:
    os.environ |= serve(decide)
    rules.write_text("Rules()")
    with listening(inoculate, "gateway", rules, "--base-url", os.environ["ANTHROPIC_BASE_URL"]) as (
        root,
        _,
    ):
        apis = [chat, responses, messages, gemini]
        held = [holds(ask, root, is_streamed) for ask in apis for is_streamed in (False, True)]
    return all(held)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(sys.argv[1], Path(folder, "rules.ron")))
