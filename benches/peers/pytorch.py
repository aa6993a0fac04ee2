"""PyTorch with `transformers` and `trl`, and the machine's own limits as PyTorch finds them."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from . import Wave, grpo, seconds

DEVICE = "cuda" if os.environ.get("INOCULATE_DEVICE") == "cuda" else "cpu"
DTYPES: dict[str, torch.dtype] = {"f32": torch.float32, "bf16": torch.bfloat16}


def dtypes() -> list[str]:
    """The precisions worth a try. A processor without bf16 instructions takes hours in bf16."""
    if DEVICE == "cuda":
        return list(DTYPES)
    squares = {name: torch.rand(512, 512, dtype=dtype) for name, dtype in DTYPES.items()}
    times = {name: seconds(partial(torch.mm, it, it), 5) for name, it in squares.items()}
    return [name for name in DTYPES if times[name] < 2 * times["f32"]]


def limits() -> dict[str, float]:
    """Operations a second in a large f32 product, and bytes a second in a sum over 1 GiB."""
    square, large = torch.rand(2048, 2048), torch.ones(1 << 28)
    return {
        "flops": 2 * 2048**3 / seconds(lambda: square @ square, 8),
        "bytes": (1 << 30) / seconds(large.sum, 8),
    }


class Transformers:
    def __init__(self, folder: Path, dtype: str) -> None:
        model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[dtype])
        self.model = model.to(DEVICE).eval()

    @torch.inference_mode()
    def generate(self, prompts: list[list[int]], tokens: int) -> None:
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(it)) + it for it in prompts], device=DEVICE)
        mask = [[0] * (width - len(it)) + [1] * len(it) for it in prompts]
        self.model.generate(
            ids,
            attention_mask=torch.tensor(mask, device=DEVICE),
            do_sample=False,
            min_new_tokens=tokens,
            max_new_tokens=tokens,
        ).cpu()

    def rate(self, batch: int, prompt_tokens: int, reply_tokens: int) -> float:
        prompts = torch.randint(100, 40_000, (batch, prompt_tokens)).tolist()
        work = partial(self.generate, prompts, reply_tokens)
        return batch * max(prompt_tokens, reply_tokens) / seconds(work, 2)

    def stream(self, waves: list[Wave], batch: int = 32) -> float:
        """Batches are made of replies of like length, which a real user could not know."""

        def answer() -> None:
            for wave in waves:
                ordered = sorted(wave, key=lambda request: request["reply_tokens"])
                for at in range(0, len(ordered), batch):
                    chunk = ordered[at : at + batch]
                    self.generate([it["prompt"] for it in chunk], chunk[-1]["reply_tokens"])

        return seconds(answer)


def trl_step(folder: Path, dtype: str, wave: Wave, prompts: int) -> float:
    """The best step of so many `prompts` × 4, with relay's limit and temperature."""
    is_long = len(wave[0]["prompt"]) > 1000
    steps, micro_batches = (6, 1) if DEVICE == "cuda" else (1, 8) if is_long else (2, 3)
    chats = [
        [{"role": turn["speaker"], "content": turn["text"]} for turn in it["turns"]]
        for it in wave[::2]
    ]
    return grpo.best_step(
        folder,
        chats,
        reply_tokens=56,
        rank=8,
        max_steps=steps,
        per_device_train_batch_size=4 * prompts // micro_batches,
        gradient_accumulation_steps=micro_batches,
        temperature=0.7,
        bf16=dtype == "bf16",
        use_cpu=DEVICE == "cpu",
        dtype=DTYPES[dtype],
    )
