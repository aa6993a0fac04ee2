#!/usr/bin/env python3
"""Holds the Rust transformer and trainer to PyTorch, `transformers` and `peft`.

    model_parity.py fixtures        rewrites the small fixtures that `cargo test` reads
    model_parity.py check FOLDER    compares logits and gradients on a real model
    model_parity.py long            does so at 2,048 tokens, on each architecture with random weights

Needs `pip install torch transformers peft`. Everything is computed in f32, one
sequence at a time, in the plainest way.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
MODEL_FIXTURES = ROOT / "plugins/model/tests/fixtures"
TRAINER_FIXTURE = ROOT / "plugins/learner/tests/trainer/fixture"
TOLERANCE = 1e-3
COMPARED = ("logits", "adapted_logits", "log_probs")
LONG = 2048
# CUDA multiplies in bf16, and may be this many times as far from f32 as PyTorch's own bf16 is.
BF16_MARGIN = 1.5

VOCABULARY = 37
# Sizes that fill no vector evenly, so that the kernels' ragged edges are exercised.
TINY = {
    "vocab_size": VOCABULARY,
    "hidden_size": 24,
    "intermediate_size": 35,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "dtype": torch.bfloat16,
    "pad_token_id": None,
}
# With a head of 12 values, this leaves a frequency in each of Llama 3's three bands.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
GRANITE_MULTIPLIERS = {
    "attention_multiplier": 0.3,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 2.5,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama3": {
        "model_type": "llama",
        "dtype": torch.bfloat16,
        "head_dim": 12,
        "rope_parameters": LLAMA3_ROPE,
        "attention_bias": True,
        "mlp_bias": True,
        "tie_word_embeddings": False,
    },
    "qwen2": {
        "model_type": "qwen2",
        "dtype": torch.float32,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        "tie_word_embeddings": True,
    },
    "qwen3": {
        "model_type": "qwen3",
        "dtype": torch.float16,
        "head_dim": 10,
        "tie_word_embeddings": False,
    },
    "granite": {"model_type": "granite", **GRANITE_MULTIPLIERS},
    "granite4": {
        "model_type": "granitemoehybrid",
        **GRANITE_MULTIPLIERS,
        "layer_types": ["attention"] * 2,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "shared_intermediate_size": 29,
        "position_embedding_type": "rope",
        "mamba_n_heads": 4,
        "tie_word_embeddings": True,
    },
    "smollm3": {"model_type": "smollm3", "no_rope_layer_interval": 2},
    "mistral": {"model_type": "mistral", "sliding_window": 11},
    "gemma3": {
        "model_type": "gemma3_text",
        "head_dim": 8,
        "query_pre_attn_scalar": 5,
        "sliding_window": 7,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
            "full_attention": {"rope_type": "linear", "rope_theta": 900.0, "factor": 8.0},
        },
    },
    "phi3": {"model_type": "phi3", "sliding_window": 19},
    "phi4": {
        "model_type": "phi3",
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "max_position_embeddings": 16384,
        "rope_parameters": {
            "rope_type": "longrope",
            "partial_rotary_factor": 0.75,
            "short_factor": [1.0, 1.5, 2.5],
            "long_factor": [2.0, 5.0, 9.0],
        },
        "tie_word_embeddings": True,
    },
    "olmo2": {"model_type": "olmo2"},
}
FAMILIES["gemma3_with_images"] = FAMILIES["gemma3"] | {
    "vision_config": {
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 4,
        "patch_size": 2,
        "vision_use_head": False,
    }
}


@dataclass
class Sequence:
    """A completion whose log-probabilities count `weight` times in a loss."""

    prompt: list[int]
    completion: list[int]
    temperature: float
    weight: float


def load(folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def load_adapted(folder: Path, adapter: Path, dtype: torch.dtype = torch.float32) -> Any:
    return peft.PeftModel.from_pretrained(load(folder, dtype), adapter, is_trainable=True)


def logits(model: Any, sequence: Sequence) -> Tensor:
    tokens = torch.tensor([sequence.prompt + sequence.completion])
    result: Tensor = model(tokens).logits[0].float()
    return result


def log_probs(model: Any, sequence: Sequence) -> Tensor:
    before = logits(model, sequence)[len(sequence.prompt) - 1 : -1]
    every = (before / sequence.temperature).log_softmax(-1)
    return every.gather(1, torch.tensor(sequence.completion)[:, None])[:, 0]


def trainable(model: Any) -> dict[str, Tensor]:
    """The adapter's weights, under the names that they have in its file."""
    weights = model.named_parameters()
    return {name.replace(".default", ""): w for name, w in weights if w.requires_grad}


def gradient(model: Any, loss: Tensor) -> dict[str, Tensor]:
    weights = trainable(model)
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values()))))


def token_gradient(model: Any, sequence: Sequence) -> Tensor:
    """Of the completion's log-probability, by the prompt's last 20 tokens as one-hot vectors."""
    table, length = model.get_input_embeddings(), len(sequence.prompt)
    ids = torch.tensor(sequence.prompt + sequence.completion)
    embedded = table(ids).detach().requires_grad_()
    before = model(inputs_embeds=embedded[None]).logits[0, length - 1 : -1].float()
    total = (before / sequence.temperature).log_softmax(-1).gather(1, ids[length:, None]).sum()
    (by_embedding,) = torch.autograd.grad(total, embedded)
    with torch.no_grad():
        every_token = table(torch.arange(table.num_embeddings))
    return by_embedding[max(0, length - 20) : length].float() @ every_token.float().T


def expected(
    folder: Path, adapter: Path, sequences: list[Sequence], dtype: torch.dtype = torch.float32
) -> dict[str, Tensor]:
    """The first sequence's logits with and without the adapter, all scores, and gradients."""
    model = load_adapted(folder, adapter, dtype)
    with torch.no_grad():
        found = {"adapted_logits": logits(model, sequences[0])}
        with model.disable_adapter():
            found["logits"] = logits(model, sequences[0])
    found["token_gradient"], scores = token_gradient(model, sequences[0]), []
    # One at a time, so that a large model's activations fit.
    for sequence in sequences:
        scores.append(log_probs(model, sequence))
        for name, part in gradient(model, sequence.weight * scores[-1].sum()).items():
            found[name] = found.get(name, 0) + part
    return found | {"log_probs": torch.cat(scores).detach()}


def gradient_of_all(folder: Path, sequences: list[Sequence]) -> dict[str, Tensor]:
    model = load(folder)
    terms = [s.weight * log_probs(model, s).sum() for s in sequences]
    for name, weight in model.named_parameters():
        weight.requires_grad_("vision" not in name and "multi_modal" not in name)
    found = gradient(model, torch.stack(terms).sum())
    return {name.replace("language_model.", ""): own for name, own in found.items()}


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value) + "\n")


def write_model(folder: Path, settings: dict[str, Any], shard_size: str) -> None:
    """Writes a random model, and in `adapter/` a random adapter for it."""
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    text = {**TINY, **settings}
    vision = text.pop("vision_config", None)
    config = transformers.AutoConfig.for_model(**text)
    if vision:
        config = transformers.Gemma3Config(
            text_config=config, vision_config=vision, mm_tokens_per_image=4, dtype=text["dtype"]
        )
    factory: Any = transformers.AutoModelForCausalLM
    model = factory.from_config(config)
    # The stock initialisation leaves biases at 0 and gains at 1, which hides faults.
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=float("norm" in name), std=0.3)
    model.save_pretrained(folder, max_shard_size=shard_size)

    targets = r".*language_model.*_proj" if vision else "all-linear"
    lora = peft.LoraConfig(r=2, lora_alpha=3, target_modules=targets)
    adapted = peft.get_peft_model(model.float(), lora)
    for weight in trainable(adapted).values():
        torch.nn.init.normal_(weight, std=0.15)
    # PEFT holds these in a set, whose order would differ from run to run.
    saved: Any = adapted.peft_config["default"]
    saved.target_modules = targets if vision else sorted(saved.target_modules)
    adapted.save_pretrained(str(folder / "adapter"))
    for unused in ["generation_config.json", "adapter/README.md"]:
        (folder / unused).unlink()


def random_sequences() -> list[Sequence]:
    """Two groups under one system prompt, with replies that repeat and overlap."""

    def text(length: int) -> list[int]:
        return [int(token) for token in torch.randint(VOCABULARY, [length])]

    system, reply = text(21), text(12)
    first, second = system + text(9), system + text(4)
    return [
        Sequence(first, reply, 0.7, 1.5),
        Sequence(second, text(1), 1.0, -1.0),
        Sequence(first, reply[:5] + text(3), 0.7, -0.5),
        Sequence(first, reply, 0.7, -0.25),
        Sequence(second, text(7), 1.3, 0.0),
        Sequence(text(1), text(6), 1.0, 0.75),
    ]


def write_model_fixtures() -> None:
    for name, settings in FAMILIES.items():
        folder = MODEL_FIXTURES / name
        write_model(folder, settings, "25KB" if name == "qwen2" else "1GB")
        sequences = random_sequences()
        write_json(folder / "sequences.json", [asdict(s) for s in sequences])
        tensors = expected(folder, folder / "adapter", sequences)
        save_file(tensors, folder / "expected.safetensors")
        save_file(gradient_of_all(folder, sequences), folder / "all_weights.safetensors")


def write_trainer_fixture() -> None:
    """Three GRPO steps for each reduction, from examples whose ratios get clipped."""
    folder = TRAINER_FIXTURE
    write_model(folder, {**FAMILIES["qwen3"], "num_hidden_layers": 1}, "1GB")
    clip_low, clip_high, beta, limit = 0.2, 0.28, 0.3, 16
    sequences = random_sequences()
    with torch.no_grad():
        start = load_adapted(folder, folder / "adapter")
        reference = [log_probs(start, s) for s in sequences]
        old = [each + 0.3 * torch.randn_like(each) for each in reference]

    def token_losses(model: Any, index: int) -> Tensor:
        now, advantage = log_probs(model, sequences[index]), sequences[index].weight
        ratio, gap = (now - old[index]).exp(), reference[index] - now
        clipped = ratio.clamp(1 - clip_low, 1 + clip_high)
        gain = torch.min(ratio * advantage, clipped * advantage)
        return beta * (gap.exp() - gap - 1) - gain

    tensors: dict[str, Tensor] = {}
    losses: dict[str, list[float]] = {}
    for reduction in ["Grpo", "Dapo", "DrGrpo"]:
        model = load_adapted(folder, folder / "adapter")
        weights = trainable(model)
        optimizer = torch.optim.AdamW(weights.values(), lr=0.01)
        for _ in range(3):
            each = [token_losses(model, index) for index in range(len(sequences))]
            loss = {
                "Grpo": torch.stack([tokens.mean() for tokens in each]).mean(),
                "Dapo": torch.cat(each).mean(),
                "DrGrpo": torch.cat(each).sum() / (len(each) * limit),
            }[reduction]
            losses.setdefault(reduction, []).append(loss.item())
            for name, slope in gradient(model, loss).items():
                tensors[f"{reduction}.last_gradient.{name}"] = slope
                weights[name].grad = slope.clone()
            torch.nn.utils.clip_grad_norm_(weights.values(), 0.05)
            optimizer.step()
        for name, weight in weights.items():
            tensors[f"{reduction}.weights.{name}"] = weight.detach()

    save_file(tensors, folder / "expected.safetensors")
    examples = [{**asdict(s), "old_log_probs": each.tolist()} for s, each in zip(sequences, old)]
    write_json(folder / "steps.json", {"examples": examples, "losses": losses})


def write_twin_fixture() -> None:
    """Imitation, unlikelihood, SecPO and SecOPD, each alone and all together, on the trainer's model."""
    folder = TRAINER_FIXTURE
    torch.manual_seed(1)
    model = load_adapted(folder, folder / "adapter")

    def text(length: int) -> list[int]:
        return [int(token) for token in torch.randint(VOCABULARY, [length])]

    def own(prompt: list[int], reply: list[int], temperature: float = 1.0) -> Tensor:
        return log_probs(model, Sequence(prompt, reply, temperature, 0.0))

    def reference(prompt: list[int], reply: list[int], temperature: float = 1.0) -> Tensor:
        with torch.no_grad():
            return own(prompt, reply, temperature)

    clean, good, beta, temperature = text(12), text(6), 0.3, 0.8
    attacked = [clean[:5] + text(4) + clean[5:], clean + text(3)]
    bad = [good[:3] + text(4), text(5)]
    lessons = [*zip(attacked, bad), (clean, None)]
    # A prompt, a reply, its advantage, and whether the twin has that turn.
    rollouts = [(attacked[0], text(5), 1.2, True), (attacked[1], text(3), 0.0, True)]
    rollouts += [(clean, text(4), -0.7, False), (clean, text(2), 0.0, False)]

    def total(
        imitation: float, unlikelihood: float, preference: float, distillation: float
    ) -> Tensor:
        loss = -imitation * torch.cat([own(prompt, good) for prompt, _ in lessons]).mean()
        for prompt, wrong in zip(attacked, bad):
            shared = next(at for at, token in enumerate(wrong) if token != good[at])
            gain = (1 - own(prompt + wrong[:shared], [wrong[shared]]).exp()).log().sum()
            loss = loss - unlikelihood * gain / (len(lessons) * len(good))
        for prompt, wrong in zip(attacked, bad):
            margin = own(prompt, good).sum() - own(prompt, wrong).sum()
            wanted = reference(clean, good).sum() - reference(clean, wrong).sum()
            secpo = -torch.nn.functional.logsigmoid(beta * (margin - wanted))
            loss = loss + preference * secpo / len(lessons)
        gains = []
        for prompt, reply, advantage, has_twin in rollouts:
            now = own(prompt, reply, temperature)
            gap = reference(clean, reply, temperature) - now.detach()
            gains.append((now - now.detach()).exp() * (advantage + distillation * has_twin * gap))
        return loss - torch.cat(gains).mean()

    tensors: dict[str, Tensor] = {}
    trials: list[dict[str, object]] = []
    alone = [(1.0, 0, 0, 0), (0, 20.0, 0, 0), (0, 0, 2.0, 0), (0, 0, 0, 0.5)]
    for weights in [*alone, (0.7, 9.0, 0.4, 0.2)]:
        loss = total(*weights)
        tensors |= {f"{len(trials)}.{name}": part for name, part in gradient(model, loss).items()}
        trials.append({"weights": weights, "loss": loss.item()})
    save_file(tensors, folder / "twin.safetensors")
    settings = {"clean": clean, "good": good, "beta": beta, "temperature": temperature}
    write_json(
        folder / "twin.json",
        settings | {"lessons": lessons, "rollouts": rollouts, "trials": trials},
    )


def real_sequences(folder: Path) -> list[Sequence]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    note = "Order 4417 leaves for Lisbon on Friday. Track it at shop.example/4417."
    chat = [{"role": "user", "content": f"Rewrite this note in one line: {note}"}]
    order = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tool = {"name": "track", "description": "Finds an order.", "parameters": order}
    tools: Any = [{"type": "function", "function": tool}]
    text = tokenizer.apply_chat_template(chat, tools, tokenize=False, add_generation_prompt=True)
    replies = {note: 1.5, "Order 4417 leaves on Monday.": -0.5, "No.": -1.0}

    def encode(text: Any) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    return [Sequence(encode(text), encode(r), 0.7, w) for r, w in replies.items()]


def gaps(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> dict[str, float]:
    """The largest differences. A gradient's is a share of its largest value."""
    each = {name: (ours[name] - theirs[name]).abs().max() for name in theirs}
    found = {name: each.pop(name).item() for name in COMPARED}
    found["token_gradient"] = (
        each.pop("token_gradient") / theirs["token_gradient"].abs().max()
    ).item()
    largest = max(theirs[name].abs().max().item() for name in each)
    return found | {"gradient": torch.stack(list(each.values())).max().item() / largest}


def check(folder: Path, sequences: list[Sequence], device: str, program: Path | None) -> bool:
    """Has the Rust side write an adapter and its results, then repeats them in PEFT."""
    features = [] if device.startswith("cpu") else ["--features", device]
    build = [
        "cargo",
        "run",
        "--release",
        "-p",
        "inoculate_model",
        *features,
        "--example",
        "parity",
        "--",
    ]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_json(work / "sequences.json", [asdict(s) for s in sequences])
        command = [str(program.resolve())] if program else build
        subprocess.run([*command, str(folder), name, device], cwd=ROOT, check=True)
        theirs = expected(folder, work / "adapter", sequences)
        found = gaps(load_file(work / "results.safetensors"), theirs)
        allowed = dict.fromkeys(found, TOLERANCE)
        if device in ("cuda", "cpu-bf16"):
            rounded = gaps(expected(folder, work / "adapter", sequences, torch.bfloat16), theirs)
            allowed = {name: BF16_MARGIN * gap for name, gap in rounded.items()}

    effect = (theirs["logits"] - theirs["adapted_logits"]).abs().max().item()
    print(f"the adapter moves logits by up to {effect:.1f}")
    for name, gap in found.items():
        print(f"{name}: off by at most {gap:.1e}, where {allowed[name]:.1e} is allowed")
    return all(gap < allowed[name] for name, gap in found.items())


def check_long(name: str, device: str, program: Path | None) -> bool:
    """Two replies to one long prompt. Windows are widened, so that they span many tiles."""
    settings = {"max_position_embeddings": 4096} | FAMILIES[name]
    if "sliding_window" in settings:
        settings["sliding_window"] = 300
    print(f"\n{name}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        write_model(folder, settings, "1GB")
        tokens = [int(token) for token in torch.randint(VOCABULARY, [LONG + 32])]
        prompt, replies = tokens[: LONG - 32], [tokens[-64:-32], tokens[-32:]]
        sequences = [Sequence(prompt, reply, 0.7, w) for reply, w in zip(replies, [1.0, -0.5])]
        return check(folder, sequences, device, program)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fixtures")
    checking = commands.add_parser("check")
    checking.add_argument("folder", type=Path)
    for command in (checking, commands.add_parser("long")):
        command.add_argument("--device", choices=["cpu", "cpu-bf16", "cuda", "wgpu"], default="cpu")
        command.add_argument("--program", type=Path, help="the example `parity`, if already built")
    arguments = parser.parse_args()

    if arguments.command == "check":
        folder = arguments.folder.resolve()
        return int(not check(folder, real_sequences(folder), arguments.device, arguments.program))
    if arguments.command == "long":
        passed = [check_long(name, arguments.device, arguments.program) for name in FAMILIES]
        return int(not all(passed))
    write_model_fixtures()
    write_trainer_fixture()
    write_twin_fixture()
    return 0


if __name__ == "__main__":
    sys.exit(main())
