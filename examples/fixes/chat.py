"""A client for Chat Completions on the standard library, for the programs beside it."""

import json
import os
import urllib.request
from typing import Any

Json = dict[str, Any]
# Each program has its fix only while this variable is set, so that both can be tested.
IS_FIXED = bool(os.environ.get("FIXED"))


def opening(role: str, text: str) -> list[Json]:
    return [{"role": "system", "content": role}, {"role": "user", "content": text}]


def complete(messages: list[Json], **options: Any) -> Json:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "gpt-4o-mini", "messages": messages, **options}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        reply: Json = json.load(response)["choices"][0]["message"]
    return reply
