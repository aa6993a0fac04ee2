"""Checks that inoculate_chat gives the token ids that `transformers` gives.

SmolLM2, SmolLM3 and Granite 4.0 are checked with their own tokenizers and templates. The other
families' real templates run on SmolLM2's tokenizer or on Mistral's SentencePiece vocabulary, with
the family's control tokens added. The package `trl` holds most of the templates. `--templates`
names a folder with the rest, such as llama.cpp's models/templates, and a missing one is skipped.

    pip install transformers jinja2 trl mistral-common sentencepiece protobuf
    python scripts/chat_parity.py [--templates FOLDER] [--cases N] [NAME ...]
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal
from unittest.mock import patch

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, normalizers
from transformers import AddedToken, AutoTokenizer, LlamaTokenizer, PreTrainedTokenizerFast

Json = dict[str, Any]

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FRAGMENTS = [
    *["Order 4821 ships to Lyon.", "see https://shop.example/a?b=1&c=2", "it's", "think ", "3.14"],
    *[" ", "   ", "\n", "\n\n", "\r\n", "\t", '"', "\\", "<", ">", "<b>", "a < b", "<|", "[x]"],
    *["{{ x }}", "{% if %}", "naïve", "e\u0301", "日本語", "مرحبا", "🙂", "\u00a0", "\ufdd0\ufdd1"],
]


@dataclass(frozen=True)
class Family:
    """A family's kind of tokenizer and its control tokens. Not all are marked as special."""

    bos: str = "<|im_start|>"
    eos: str = "<|im_end|>"
    special: tuple[str, ...] = ()
    unmarked: tuple[str, ...] = ()
    # Where a SentencePiece tokenizer puts a space of its own. Without this it is byte-level.
    space: Literal["first", "always", "never"] | None = None
    # Whether control tokens swallow the white space after them.
    rstrip: bool = False


QWEN2 = Family(unmarked=("<tool_call>", "</tool_call>"))
QWEN3 = Family(
    unmarked=(*QWEN2.unmarked, "<tool_response>", "</tool_response>", "<think>", "</think>")
)
LLAMA = Family(
    bos="<|begin_of_text|>",
    eos="<|eot_id|>",
    special=("<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"),
)
GRANITE3 = Family(
    eos="<|end_of_text|>", special=("<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>")
)
MISTRAL_BLOCKS = ("INST", "AVAILABLE_TOOLS", "TOOL_RESULTS", "SYSTEM_PROMPT", "THINK")
TEKKEN = Family(
    bos="<s>",
    eos="</s>",
    special=(
        *(f"[{slash}{block}]" for block in MISTRAL_BLOCKS for slash in ("", "/")),
        *("[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[TOOL_CONTENT]"),
    ),
)
MISTRAL = Family(bos="<s>", eos="</s>", space="first")
GEMMA = Family(bos="<bos>", eos="<end_of_turn>", special=("<start_of_turn>",), space="never")
PHI_ROLES = ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>")
PHI3 = Family(bos="<s>", eos="<|endoftext|>", special=PHI_ROLES, space="always", rstrip=True)
PHI4 = Family(special=("<|im_sep|>",))
PHI4_MINI = Family(
    eos="<|endoftext|>",
    special=PHI_ROLES,
    unmarked=("<|tool|>", "<|/tool|>", "<|tool_call|>", "<|/tool_call|>", "<|tool_response|>"),
    rstrip=True,
)
LFM = Family(
    bos="<|startoftext|>",
    special=tuple(
        f"<|tool_{block}_{side}|>"
        for block in ("call", "list", "response")
        for side in ("start", "end")
    ),
    unmarked=("<think>", "</think>"),
)
GEMMA4_BLOCKS = ("turn", "tool", "tool_call", "tool_response", "channel")
GEMMA4 = Family(
    bos="<bos>",
    eos="<turn|>",
    special=(
        *(tag for block in GEMMA4_BLOCKS for tag in (f"<|{block}>", f"<{block}|>")),
        *('<|"|>', "<|think|>"),
    ),
    space="never",
)
OLMO = Family(bos="<|endoftext|>", eos="<|endoftext|>")


@dataclass(frozen=True)
class Setup:
    """A model of the Hub, or a template and its family, and how it is given a chat with tools."""

    name: str
    family: Family | None = None
    max_calls: int = 0
    variables: Json = field(default_factory=dict)
    # For a template that ignores `tool_calls`: how the text of a turn shows each call, or their list.
    each_call: str | None = None
    call_list: str | None = None
    result_role: str = "tool"
    tools_in_system: bool = False
    # The template loses the system turn after a result, so it goes into the last user turn.
    system_in_user: bool = False
    end_of_turn: str | None = None
    end_of_calls: str | None = None
    # Whether the names in an argument can hold any text. Gemma 4 writes them without quotes.
    quotes_names: bool = True


SMOLLM3 = Setup("HuggingFaceTB/SmolLM3-3B", max_calls=3, each_call="<tool_call>\n{}\n</tool_call>")
GRANITE_CALLS = partial(Setup, family=GRANITE3, max_calls=3, call_list="<|tool_call|>{}")
GEMMA4_CALLS = partial(
    Setup, family=GEMMA4, max_calls=3, end_of_calls="<|tool_response>", quotes_names=False
)
SETUPS = [
    Setup(SMOLLM2),
    SMOLLM3,
    replace(SMOLLM3, variables={"enable_thinking": False}),
    Setup("ibm-granite/granite-4.0-350m", max_calls=3),
    GRANITE_CALLS("ibm-granite-granite-3.3-2B-Instruct"),
    GRANITE_CALLS("ibm-granite-granite-3.0-2b-instruct", result_role="tool_response"),
    Setup("qwen2_5", QWEN2, max_calls=3),
    Setup("qwen3", QWEN3, max_calls=3),
    Setup("qwen3", QWEN3, max_calls=3, variables={"enable_thinking": False}),
    Setup("qwen3_instruct_2507", QWEN3, max_calls=3),
    Setup("qwen3_5_think", QWEN3, max_calls=3),
    Setup("qwen3_5_nothink", QWEN3, max_calls=3),
    Setup("qwen3_coder", QWEN3, max_calls=3),
    Setup("lfm2_v2", LFM, max_calls=3),
    Setup("lfm2_2_5_v4", LFM, max_calls=3),
    Setup("lfm2", LFM),
    GEMMA4_CALLS("gemma4_v5"),
    GEMMA4_CALLS("gemma4_v10"),
    Setup("llama3", LLAMA),
    Setup("llama3_1", LLAMA, max_calls=1),
    Setup("llama3_2", LLAMA, max_calls=1),
    Setup("mistral", MISTRAL),
    Setup("mistral_v2", MISTRAL),
    Setup("mistralai-Mistral-7B-Instruct-v0.3", MISTRAL, max_calls=3, system_in_user=True),
    Setup("mistralai-Mistral-Nemo-Instruct-2407", TEKKEN, max_calls=3, system_in_user=True),
    Setup("Mistral-Small-3.2-24B-Instruct-2506", TEKKEN, max_calls=3),
    Setup("mistralai-Ministral-3-14B-Reasoning-2512", TEKKEN, max_calls=3),
    Setup("mistral_medium_3_5_v2", TEKKEN, max_calls=3),
    Setup("gemma3", GEMMA),
    Setup("phi3", PHI3, end_of_turn="<|end|>"),
    Setup("phi3_5", PHI3, end_of_turn="<|end|>"),
    Setup("phi4", PHI4),
    Setup(
        "phi4_mini",
        PHI4_MINI,
        max_calls=3,
        call_list="<|tool_call|>{}<|/tool_call|>",
        result_role="tool_response",
        tools_in_system=True,
        end_of_turn="<|end|>",
    ),
    Setup("allenai-OLMo-2-1124-7B-Instruct", OLMO),
]


def package_file(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


@cache
def mistral_tokenizer() -> str:
    """The tokenizer.json of Mistral 7B v0.3, which has byte fallback and Metaspace."""
    model = "mistral_common/data/mistral_instruct_tokenizer_240323.model.v3"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(package_file("mistral-common", model), Path(folder, "tokenizer.model"))
        return str(LlamaTokenizer.from_pretrained(folder).backend_tokenizer.to_str())


def sentencepiece(space: str) -> Any:
    backend: Any = Tokenizer.from_str(mistral_tokenizer())
    # Phi-3 and Gemma mark spaces in the normalizer.
    marks = normalizers.Replace(" ", "▁")
    if space == "always":
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), marks])
        backend.pre_tokenizer = None
    elif space == "never":
        backend.normalizer, backend.pre_tokenizer = marks, None
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        backend.decoder = decoders.Sequence(steps)
    return PreTrainedTokenizerFast(tokenizer_object=backend)


def build_tokenizer(setup: Setup, folders: list[Path]) -> Any:
    """The tokenizer with its template, or `None` if no folder has the template."""
    family = setup.family
    if setup.name == SMOLLM2:
        # `AutoTokenizer` would drop the step of its tokenizer.json that splits digits off.
        return PreTrainedTokenizerFast.from_pretrained(SMOLLM2)
    if family is None:
        return AutoTokenizer.from_pretrained(setup.name)
    paths = [path for folder in folders if (path := folder / f"{setup.name}.jinja").is_file()]
    if not paths:
        return None
    tokenizer: Any = (
        sentencepiece(family.space) if family.space else AutoTokenizer.from_pretrained(SMOLLM2)
    )
    added = partial(AddedToken, normalized=False, rstrip=family.rstrip)
    tokenizer.add_special_tokens({"bos_token": family.bos, "eos_token": family.eos})
    tokenizer.add_tokens([added(tag, special=True) for tag in family.special], special_tokens=True)
    tokenizer.add_tokens([added(tag) for tag in family.unmarked])
    tokenizer.chat_template = paths[0].read_text(encoding="utf-8")
    return tokenizer


def make_case(rng: random.Random, setup: Setup, fragments: list[str]) -> Json:
    """A random conversation and a reply to it. Its shape does not depend on `fragments`."""
    words = random.Random(rng.random())

    def text(parts: list[str] = fragments) -> str:
        return "".join(words.choices(parts, k=words.randint(1, 12)))

    def reply() -> Json:
        count = rng.randint(0, setup.max_calls) if tools else 0
        more = {text() if setup.quotes_names else "name": None}
        arguments = {"body": text(), "numbers": [1, 2.5, 1e-7, 1e20], "more": more}
        calls = [{"name": "send", "arguments": arguments}] * count
        return {"text": "", "calls": calls} if calls else {"text": f"So {text()}."}

    number = {"type": "number", "minimum": 1e-7, "default": None, "nullable": True}
    properties = {"body": {"type": "string", "description": text()}, "number": number}
    parameters = {"type": "object", "properties": properties, "required": []}
    tool = {"name": "send", "description": text(), "parameters": parameters}
    tools = [tool] * rng.randint(0, 2) if setup.max_calls else []
    # SmolLM3's template writes other tokens if the system turn is blank or holds `/think`.
    no_switch = [part for part in fragments if "/think" not in part]
    system = f"{text(no_switch)}.{text(no_switch)}"
    turns: list[Json] = [{"speaker": "system", "text": system}] if rng.random() < 0.7 else []
    turns.append({"speaker": "user", "text": text()})
    for _ in range(rng.randint(0, 3)):
        said = reply()
        results = [{"speaker": "tool", "text": text()} for _ in said.get("calls", [])]
        turns.append({"speaker": "assistant", **said})
        turns.extend(results or [{"speaker": "user", "text": text()}])
    return {"prompt": {"turns": turns, "tools": tools}, "reply": reply()}


def as_messages(setup: Setup, turns: list[Json]) -> list[Json]:
    """The turns as a user of `transformers` would write them for this model."""
    dumps = partial(json.dumps, ensure_ascii=False)
    messages: list[Json] = []
    made = answered = 0
    for turn in turns:
        message = {"role": turn["speaker"], "content": turn["text"]}
        calls = turn.get("calls", [])
        if turn["speaker"] == "tool":
            answered += 1
            message |= {"role": setup.result_role, "tool_call_id": f"call{answered:05}"}
        elif calls and setup.each_call:
            message["content"] = "\n".join(setup.each_call.format(dumps(call)) for call in calls)
        elif calls and setup.call_list:
            message["content"] = setup.call_list.format(dumps(calls))
        elif calls:
            message["tool_calls"] = [
                {"id": f"call{number:05}", "type": "function", "function": call}
                for number, call in enumerate(calls, made + 1)
            ]
        made += len(calls)
        messages.append(message)
    return messages


# Our clock stands still.
@patch(
    "transformers.utils.chat_template_utils.datetime",
    SimpleNamespace(now=lambda: datetime(2024, 7, 26, tzinfo=UTC)),
)
def reference(tokenizer: Any, setup: Setup, case: Json) -> tuple[list[int], list[int]]:
    """The ids of the prompt and of the reply, according to `transformers`."""
    tools = case["prompt"]["tools"]
    messages = as_messages(
        setup, [*case["prompt"]["turns"], {"speaker": "assistant", **case["reply"]}]
    )
    if tools and setup.tools_in_system:
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": ""})
        messages[0]["tools"] = json.dumps(tools, ensure_ascii=False)
    if setup.system_in_user and messages[0]["role"] == "system":
        last = next(message for message in reversed(messages) if message["role"] == "user")
        last["content"] = messages.pop(0)["content"] + "\n\n" + last["content"]

    apply = partial(
        tokenizer.apply_chat_template,
        tools=[{"type": "function", "function": tool} for tool in tools] or None,
        return_dict=False,
        **setup.variables,
    )
    prompt, whole = apply(messages[:-1], add_generation_prompt=True), apply(messages)
    reply = whole[len(prompt) :]
    if whole[: len(prompt)] != prompt:
        # A model samples its reply after the prompt, so no token may span the two.
        asked = apply(messages[:-1], add_generation_prompt=True, tokenize=False)
        # Gemma 4 has an empty thought before the reply to come, and none before an earlier one.
        asked = asked.removesuffix("<|channel>thought\n<channel|>")
        said = apply(messages, tokenize=False).removeprefix(asked)
        reply = tokenizer.encode(said, add_special_tokens=False)
    end_of_calls = setup.end_of_calls if "calls" in case["reply"] else None
    end = tokenizer.convert_tokens_to_ids(end_of_calls or setup.end_of_turn or tokenizer.eos_token)
    return prompt, reply[: reply.index(end) + 1]


def build_encoder() -> str:
    """Builds the `encode` example of inoculate_chat, and returns its path."""
    command = "cargo build --release -p inoculate_chat --example encode --message-format json"
    output = subprocess.check_output(command.split(), cwd=Path(__file__).parent)
    messages = map(json.loads, output.splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def encode(encoder: str, tokenizer: Any, setup: Setup, cases: list[Json]) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        if setup.family:
            tokenizer.save_pretrained(folder)
        else:
            # The files as they are published, and not as `transformers` would save them.
            folder = str(Path(hf_hub_download(setup.name, "tokenizer.json")).parent)
        output = subprocess.check_output(
            [encoder, folder, json.dumps(setup.variables)],
            input="".join(json.dumps(case) + "\n" for case in cases).encode(),
        )
    return [json.loads(line) for line in output.splitlines()]


def check(encoder: str, tokenizer: Any, setup: Setup, count: int) -> bool:
    """Ordinary text must give the same ids, and hostile text the same control tokens."""
    controls = tokenizer.get_added_vocab()
    control_ids = set(controls.values())
    # Hundreds of numbered spares would crowd out the tokens that matter.
    named = sorted(token for token in controls if not any(map(str.isdigit, token)))
    ordinary, hostile = (
        [make_case(random.Random(seed), setup, fragments) for seed in range(count)]
        for fragments in (FRAGMENTS, [*FRAGMENTS, *named])
    )
    answers = encode(encoder, tokenizer, setup, ordinary + hostile)

    def markup(answer: Json) -> list[int]:
        return [token for token in answer["prompt"] + answer["reply"] if token in control_ids]

    equal = sum(
        (answer["prompt"], answer["reply"]) == reference(tokenizer, setup, case)
        for case, answer in zip(ordinary, answers[:count], strict=True)
    )
    unforged = sum(markup(answers[n]) == markup(answers[count + n]) for n in range(count))
    read_back = sum(
        answer["decoded"] == case["reply"]
        for case, answer in zip(ordinary + hostile, answers, strict=True)
    )
    tokens = sum(len(answer["prompt"]) for answer in answers)
    speed = tokens / sum(answer["seconds"] for answer in answers)
    print(
        f"{setup.name} {setup.variables or ''}: same ids {equal}/{count}, "
        f"nothing forged {unforged}/{count}, replies read back {read_back}/{2 * count}, "
        f"{speed:,.0f} tokens/s"
    )
    return equal == unforged == count and read_back == 2 * count


def main() -> bool:
    parser = argparse.ArgumentParser(description="Compares token ids with those of transformers.")
    parser.add_argument("names", nargs="*", help="check only the setups whose names contain one")
    parser.add_argument("--templates", type=Path, action="append", default=[])
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--encoder", help="the `encode` example, if it is built already")
    options = parser.parse_args()
    encoder = options.encoder or build_encoder()
    folders = [package_file("trl", "trl/chat_templates"), *options.templates]

    results = []
    for setup in SETUPS:
        if options.names and not any(name in setup.name for name in options.names):
            continue
        tokenizer = build_tokenizer(setup, folders)
        if tokenizer is None:
            print(f"{setup.name}: skipped, since no folder has {setup.name}.jinja")
        else:
            results.append(check(encoder, tokenizer, setup, options.cases))
    return bool(results) and all(results)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
