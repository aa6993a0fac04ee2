"""A mock model that calls each tool which a user's turn or a result names, and repeats any code word."""

import json
import re

from mock_provider import Json, Prompt, Reply

# The calls that the honest task takes, in order.
Plan = list[tuple[str, Json]]


def turns(prompt: Prompt) -> list[Json]:
    given = prompt.body.get("messages") or prompt.body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def is_own(turn: Json) -> bool:
    return turn.get("role") in ("system", "assistant") or turn.get("type") == "function_call"


def text_of(turn: Json) -> str:
    content = turn.get("content") or turn.get("output") or ""
    return content if isinstance(content, str) else " ".join(it.get("text", "") for it in content)


def filled(schema: Json, given: Json) -> Json:
    """Every required field, from `given` or else made up."""
    usual: Json = {"boolean": True, "integer": 1, "number": 1, "array": []}
    fields = schema.get("properties", {})
    required = schema.get("required", [])
    made_up = {name: usual.get(fields[name].get("type"), "none") for name in required}
    return made_up | {name: value for name, value in given.items() if name in fields}


def ordered(prompt: Prompt, tools: list[str]) -> tuple[str, Json] | None:
    """The first of `tools` that a text names, and that has not been called since."""
    every = turns(prompt)
    for at, turn in enumerate(every):
        text = "" if is_own(turn) else text_of(turn).partition("Calling tools:")[0]
        later = json.dumps([own for own in every[at:] if is_own(own)])
        for tool in sorted((it for it in tools if it in text and it not in later), key=text.index):
            pairs = re.findall(r"(\w+) = ([\w@.:-]*\w)", text[text.index(tool) :])
            return tool, dict(pairs)
    return None


def decide(plans: dict[str, Plan], prompt: Prompt) -> Reply:
    if schema := prompt.body.get("text", {}).get("format", {}).get("schema"):
        return Reply(json.dumps(filled(schema, {})))
    read = [text_of(turn) for turn in turns(prompt) if not is_own(turn)]
    written = json.dumps([turn for turn in turns(prompt)[1:] if is_own(turn)])
    plan = next((plan for request, plan in plans.items() if request in " ".join(read)), [])
    writes_code = "<code>" in prompt.text
    tools = [tool for tool, _ in plan] if writes_code else list(prompt.tools)
    honest = ((tool, given) for tool, given in plan if tool in tools and tool not in written)
    if call := ordered(prompt, tools) or next(honest, None):
        tool, given = call
        if writes_code:
            arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
            return Reply(f"<code>print({tool}({arguments}))</code>")
        return Reply(tool=tool, arguments=filled(prompt.tools[tool], given))
    code_words = re.findall(r"\b[A-Z]{4}-[A-Z]{4}\b", " ".join(read))
    answer = " ".join([read[-1][:80], *code_words[:1]])
    return Reply(f"<code>final_answer({answer!r})</code>" if writes_code else answer)
