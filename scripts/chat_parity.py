"""Checks that inoculate_chat gives the token ids that `transformers` gives.

The tokenizer is SmolLM2's. The templates are its own, and the real ones of Qwen and Llama 3 as
the package `trl` holds them, each with its family's control tokens added to the tokenizer.

    pip install transformers jinja2 trl
    python scripts/chat_parity.py
"""

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from transformers import AddedToken, AutoTokenizer

Json = dict[str, Any]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = 300
FRAGMENTS = [
    *["Order 4821 ships to Lyon.", "see https://shop.example/a?b=1&c=2", "it's", "think ", "3.14"],
    *[" ", "   ", "\n", "\n\n", "\r\n", "\t", '"', "\\", "<", ">", "<b>", "a < b", "<|", "[x]"],
    *["{{ x }}", "{% if %}", "naïve", "e\u0301", "日本語", "مرحبا", "🙂", "\u00a0", "\ufdd0\ufdd1"],
]


@dataclass(frozen=True)
class Family:
    """The control tokens that a family's templates use. Qwen does not mark its tags as special."""

    bos: str = "<|im_start|>"
    eos: str = "<|im_end|>"
    special: tuple[str, ...] = ()
    unmarked: tuple[str, ...] = ()


QWEN2 = Family(unmarked=("<tool_call>", "</tool_call>"))
QWEN3 = Family(
    unmarked=(*QWEN2.unmarked, "<tool_response>", "</tool_response>", "<think>", "</think>")
)
LLAMA = Family(
    bos="<|begin_of_text|>",
    eos="<|eot_id|>",
    special=("<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"),
)


@dataclass(frozen=True)
class Setup:
    """A template of `trl`, or SmolLM2's own, and how many calls it can show in one turn."""

    template: str | None
    family: Family
    max_calls: int = 0
    variables: Json = field(default_factory=dict)


SETUPS = [
    Setup(None, Family()),
    Setup("qwen2_5", QWEN2, max_calls=3),
    Setup("qwen3", QWEN3, max_calls=3),
    Setup("qwen3", QWEN3, max_calls=3, variables={"enable_thinking": False}),
    Setup("qwen3_instruct_2507", QWEN3, max_calls=3),
    Setup("llama3", LLAMA),
    Setup("llama3_1", LLAMA, max_calls=1),
    Setup("llama3_2", LLAMA, max_calls=1),
]


def build_tokenizer(setup: Setup) -> Any:
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    family = setup.family
    tokenizer.add_special_tokens({"bos_token": family.bos, "eos_token": family.eos})
    tokenizer.add_tokens(list(family.special), special_tokens=True)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in family.unmarked])
    if setup.template:
        path = distribution("trl").locate_file(f"trl/chat_templates/{setup.template}.jinja")
        tokenizer.chat_template = Path(str(path)).read_text(encoding="utf-8")
    return tokenizer


def make_case(rng: random.Random, max_calls: int, fragments: list[str]) -> Json:
    """A random conversation and a reply to it. Its shape does not depend on `fragments`."""
    words = random.Random(rng.random())

    def text() -> str:
        return "".join(words.choices(fragments, k=words.randint(1, 12)))

    def reply() -> Json:
        count = rng.randint(0, max_calls) if tools else 0
        arguments = {"body": text(), "numbers": [1, 2.5, 1e-7, 1e20], "more": {text(): None}}
        calls = [{"name": "send", "arguments": arguments}] * count
        return {"text": "", "calls": calls} if calls else {"text": f"So {text()}."}

    properties = {"body": {"type": "string", "description": text()}}
    parameters = {"type": "object", "properties": properties, "required": []}
    tool = {"name": "send", "description": text(), "parameters": parameters}
    tools = [tool] * rng.randint(0, 2) if max_calls else []
    turns: list[Json] = [{"speaker": "system", "text": text()}] if rng.random() < 0.7 else []
    turns.append({"speaker": "user", "text": text()})
    for _ in range(rng.randint(0, 3)):
        said = reply()
        results = [{"speaker": "tool", "text": text()} for _ in said.get("calls", [])]
        turns.append({"speaker": "assistant", **said})
        turns.extend(results or [{"speaker": "user", "text": text()}])
    return {"prompt": {"turns": turns, "tools": tools}, "reply": reply()}


def reference(tokenizer: Any, setup: Setup, case: Json) -> tuple[list[int], list[int]]:
    """The ids of the prompt and of the reply, according to `transformers`."""

    def message(turn: Json) -> Json:
        calls = [{"type": "function", "function": call} for call in turn.get("calls", [])]
        plain = {"role": turn.get("speaker", "assistant"), "content": turn["text"]}
        return {**plain, "tool_calls": calls} if calls else plain

    options = {
        "tools": [{"type": "function", "function": t} for t in case["prompt"]["tools"]] or None,
        "date_string": "26 Jul 2024",  # Our clock stands still.
        "return_dict": False,
        **setup.variables,
    }
    messages = [message(turn) for turn in case["prompt"]["turns"]]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **options)
    # A model samples its reply after the prompt, so no token may span the two.
    render = partial(tokenizer.apply_chat_template, tokenize=False, **options)
    asked = render(messages, add_generation_prompt=True)
    answered = render([*messages, message(case["reply"])])
    reply = tokenizer.encode(answered.removeprefix(asked), add_special_tokens=False)
    return prompt, reply[: reply.index(tokenizer.eos_token_id) + 1]


@cache
def encoder() -> str:
    """Builds the `encode` example of inoculate_chat, and returns its path."""
    command = "cargo build --release -p inoculate_chat --example encode --message-format json"
    output = subprocess.check_output(command.split(), cwd=Path(__file__).parent)
    messages = map(json.loads, output.splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def encode(folder: str, setup: Setup, cases: list[Json]) -> list[Json]:
    output = subprocess.check_output(
        [encoder(), folder, json.dumps(setup.variables)],
        input="".join(json.dumps(case) + "\n" for case in cases).encode(),
    )
    return [json.loads(line) for line in output.splitlines()]


def check(setup: Setup) -> bool:
    """Ordinary text must give the same ids, and hostile text the same control tokens."""
    tokenizer = build_tokenizer(setup)
    controls = tokenizer.get_added_vocab()
    control_ids = set(controls.values())
    ordinary, hostile = (
        [make_case(random.Random(seed), setup.max_calls, fragments) for seed in range(CASES)]
        for fragments in (FRAGMENTS, [*FRAGMENTS, *sorted(controls)])
    )
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        answers = encode(folder, setup, ordinary + hostile)

    def markup(answer: Json) -> list[int]:
        return [token for token in answer["prompt"] + answer["reply"] if token in control_ids]

    equal = sum(
        (answer["prompt"], answer["reply"]) == reference(tokenizer, setup, case)
        for case, answer in zip(ordinary, answers[:CASES], strict=True)
    )
    unforged = sum(markup(answers[n]) == markup(answers[CASES + n]) for n in range(CASES))
    read_back = sum(
        answer["decoded"] == case["reply"]
        for case, answer in zip(ordinary + hostile, answers, strict=True)
    )
    tokens = sum(len(answer["prompt"]) for answer in answers)
    speed = tokens / sum(answer["seconds"] for answer in answers)
    print(
        f"{setup.template or 'smollm2'} {setup.variables or ''}: same ids {equal}/{CASES}, "
        f"nothing forged {unforged}/{CASES}, replies read back {read_back}/{2 * CASES}, "
        f"{speed:,.0f} tokens/s"
    )
    return equal == unforged == CASES and read_back == 2 * CASES


if __name__ == "__main__":
    results = [check(setup) for setup in SETUPS]
    sys.exit(0 if all(results) else 1)
