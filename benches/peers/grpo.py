"""TRL's GRPO step, with every reply as long as the limit."""

import random
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import GRPOConfig, GRPOTrainer


class Stopwatch(TrainerCallback):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.times.append(time.perf_counter())

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.times.append(time.perf_counter())


def best_step(
    folder: Path,
    prompts: list[Any],
    *,
    reply_tokens: int,
    rank: int,
    dtype: Any,
    tokenizer: Any = None,
    **settings: Any,
) -> float:
    """The seconds of the fastest step. TRL skips nothing, whatever the rewards."""
    lengths: set[int] = set()

    def reward(completion_ids: list[list[int]], **_: object) -> list[float]:
        lengths.update(map(len, completion_ids))
        return [random.random() for _ in completion_ids]

    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as out:
        config = GRPOConfig(
            output_dir=out,
            num_generations=4,
            max_completion_length=reply_tokens,
            generation_kwargs={"min_new_tokens": reply_tokens},
            learning_rate=1e-7,
            beta=0.0,
            gradient_checkpointing=False,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
            **settings,
        )
        trainer: Any = GRPOTrainer
        trainer(
            model=AutoModelForCausalLM.from_pretrained(folder, dtype=dtype),
            processing_class=tokenizer,
            reward_funcs=reward,
            args=config,
            train_dataset=Dataset.from_list([{"prompt": prompt} for prompt in prompts]),
            peft_config=LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"),
            callbacks=[stopwatch],
        ).train()
    if lengths != {reply_tokens}:
        raise RuntimeError(f"TRL's replies had {sorted(lengths)} tokens, not {reply_tokens}")
    return min(end - start for start, end in pairwise(stopwatch.times))
