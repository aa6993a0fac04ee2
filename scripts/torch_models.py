"""Tiny random models of architectures that only PyTorch runs, with a tokenizer of whole words."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

CONTROL = ["<unk>", "<|im_start|>", "<|im_end|>"]
WORDS = [*CONTROL, "system", "user", "assistant", "first", "second", "note", "good", "evil"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT = {
    "vocab_size": len(WORDS),
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN3_5 = TEXT | {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
QWEN3_5_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
GEMMA4 = TEXT | {
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 6,
    "global_head_dim": 16,
    "vocab_size_per_layer_input": len(WORDS),
    "hidden_size_per_layer_input": 4,
}
# As they are published, Qwen3.5 and Gemma 4 hold their text model beside encoders.
MODELS: dict[str, dict[str, Any]] = {
    "qwen3_5": {"text_config": QWEN3_5, "vision_config": QWEN3_5_VISION | {"out_hidden_size": 64}},
    "qwen3_moe": TEXT | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma4": {"text_config": GEMMA4},
    "lfm2": TEXT | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
    "qwen2": TEXT,
}


def auto_class(config: Any) -> Any:
    if hasattr(config, "text_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def write_model(folder: Path, model_type: str) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **MODELS[model_type])
    auto_class(config).from_config(config).to(torch.bfloat16).save_pretrained(folder)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    ids = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[own], "content": own, "special": True} | flags for own in CONTROL
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": "<unk>"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"eos_token": "<|im_end|>", "unk_token": "<unk>", "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def load_model(folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder)
    return auto_class(config).from_pretrained(folder, dtype=torch.float32)
