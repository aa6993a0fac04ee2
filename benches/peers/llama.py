"""llama.cpp: its batched benchmark, and its server on loopback."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import load_file

from . import Wave, seconds

THREADS = str(os.cpu_count())
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def convert(folder: Path, path: Path, dtype: str) -> None:
    """Writes a SmolLM2 checkpoint as GGUF, in `f16` or `bf16`."""
    config = json.loads((folder / "config.json").read_text())
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, added = tokenizer["model"]["vocab"], {it["id"] for it in tokenizer["added_tokens"]}
    merges = [it if isinstance(it, str) else " ".join(it) for it in tokenizer["model"]["merges"]]
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds[at in added] for at in range(len(vocabulary))])
    writer.add_token_merges(merges)
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(
        json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring pairs, and `transformers` the two halves of a head.
            halves = tensor.view(-1, 2, config["hidden_size"] // heads // 2, tensor.shape[1])
            tensor = halves.transpose(1, 2).reshape(tensor.shape)
        target = names.get_name(name, try_suffixes=(".weight",)) or name
        if tensor.dim() == 1:
            writer.add_tensor(target, tensor.float().numpy())
        elif dtype == "f16":
            writer.add_tensor(target, tensor.half().numpy())
        else:
            raw = tensor.bfloat16().contiguous().view(torch.uint8).numpy()
            writer.add_tensor(target, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decode_rates(model: Path, flash_attention: str) -> list[float]:
    """Tokens a second at batch 1, 8 and 32."""
    options = f"-c 4096 -npp 1 -ntg 64 -npl 1,8,32 -t {THREADS} -fa {flash_attention}"
    command = [
        "llama-batched-bench",
        "-m",
        str(model),
        *options.split(),
        "--output-format",
        "jsonl",
    ]
    run = subprocess.run(command, check=True, capture_output=True, text=True)
    lines = (run.stdout + run.stderr).splitlines()
    return [json.loads(it[it.index("{") :])["speed_tg"] for it in lines if '"speed_tg"' in it]


def post(url: str, body: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    with LOOPBACK.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


@contextmanager
def server(model: Path, options: str) -> Iterator[str]:
    """Starts `llama-server` on a free port of loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options += f" --host 127.0.0.1 --port {port} -t {THREADS}"
    command = ["llama-server", "-m", str(model), *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    LOOPBACK.open(f"http://127.0.0.1:{port}/health").close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def stream(model: Path, flash_attention: str, slots: int, waves: list[Wave]) -> float:
    with server(model, f"-np {slots} -c {slots * 256} -fa {flash_attention}") as url:

        def ask(request: dict[str, Any]) -> None:
            body = {"prompt": request["prompt"], "n_predict": request["reply_tokens"]}
            post(f"{url}/completion", body | {"ignore_eos": True, "temperature": 0, "top_k": 1})

        with ThreadPoolExecutor(slots) as pool:
            return seconds(lambda: [list(pool.map(ask, wave)) for wave in waves])
