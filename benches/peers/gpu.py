"""The work of `benches/ours/gpu/times.rs`, in PyTorch: `python -m peers.gpu FOLDER transformers|trl`.

With INOCULATE_BENCH_SMALL it is a rehearsal on the processor, whose figures mean nothing.
"""

import os
import sys
import time
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from . import seconds, stand_ins

IS_SMALL = "INOCULATE_BENCH_SMALL" in os.environ
DEVICE = "cpu" if IS_SMALL else "cuda"
RANK = 16
# As many tokens at a time as our own micro-batches take at most.
SEQUENCES_AT_ONCE = 8


def scaled(tokens: int) -> int:
    return tokens // 16 if IS_SMALL else tokens


def row(work: str, figure: float, unit: str) -> None:
    print(f"| {work} | {figure:.4f} | {unit} |", flush=True)


def random_ids(config: Any, *shape: int) -> torch.Tensor:
    return torch.randint(100, min(config.vocab_size, 40_100), shape, device=DEVICE)


class Stopwatch:
    """A streamer that notes when the prompt is taken, and then when each token reaches the host."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def generation_times(model: Any, prompts: torch.Tensor, decoded: int) -> tuple[float, float]:
    """The best seconds to the first token, and for so many more."""
    stopwatches = [Stopwatch() for _ in range(3)]
    for stopwatch in stopwatches:
        model.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=None,
            min_new_tokens=decoded + 1,
            max_new_tokens=decoded + 1,
            streamer=stopwatch,
        )
    runs = [stopwatch.times for stopwatch in stopwatches]
    return min(it[1] - it[0] for it in runs), min(it[decoded + 1] - it[1] for it in runs)


def generation(model: Any) -> None:
    tokens, decoded = scaled(1024), scaled(128)
    with model.disable_adapter():
        elapsed, _ = generation_times(model, random_ids(model.config, 16, tokens), 0)
    row("Prefill", 16 * tokens / elapsed, "tokens/s")
    for batch in (1, 8, 64):
        prompts = random_ids(model.config, batch, scaled(960))
        for suffix, setting in [("", model.disable_adapter), (", with an adapter", nullcontext)]:
            with setting():
                _, elapsed = generation_times(model, prompts, decoded)
            row(f"Decoding at batch {batch}{suffix}", batch * decoded / elapsed, "tokens/s")


def training(model: Any) -> None:
    ids, reply = random_ids(model.config, scaled(32), scaled(1024)), scaled(256)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-7, fused=True)

    def update() -> None:
        for some in ids.split(SEQUENCES_AT_ONCE):
            with torch.autocast(DEVICE, torch.bfloat16):
                logits = model(input_ids=some[:, :-1], logits_to_keep=reply, use_cache=False).logits
            wanted = some[:, -reply:].flatten()
            torch.nn.functional.cross_entropy(logits.float().flatten(0, 1), wanted).backward()
        norm = torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if not norm.isfinite():
            raise RuntimeError("the gradient is not finite")

    model.train()
    row("Training, with nothing shared", ids.numel() / seconds(update, 3), "tokens/s")


def transformers(folder: Path) -> None:
    base: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    lora = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    model = get_peft_model(base.to(DEVICE), lora)
    training(model)
    generation(model.eval())


def trl(folder: Path) -> None:
    stand_ins.install()
    from . import grpo

    config = AutoConfig.from_pretrained(folder)
    vocabulary = {f"w{number}": number for number in range(config.vocab_size)}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words)
    # Named as tokens that no word starts with, since special tokens are found inside words too.
    tokenizer.pad_token = tokenizer.eos_token = f"w{config.vocab_size - 1}"
    shared = random_ids(config, scaled(1500)).tolist()
    prompts = [
        " ".join(f"w{number}" for number in shared + own)
        for own in random_ids(config, 8, scaled(16)).tolist()
    ]
    with redirect_stdout(sys.stderr):
        elapsed = grpo.best_step(
            folder,
            prompts,
            reply_tokens=scaled(64),
            rank=RANK,
            tokenizer=tokenizer,
            max_steps=3,
            per_device_train_batch_size=SEQUENCES_AT_ONCE,
            gradient_accumulation_steps=32 // SEQUENCES_AT_ONCE,
            bf16=True,
            use_cpu=IS_SMALL,
            dtype=torch.bfloat16,
        )
    row("A GRPO step with a shared prompt", elapsed, "s")


if __name__ == "__main__":
    {"transformers": transformers, "trl": trl}[sys.argv[2]](Path(sys.argv[1]))
