#!/usr/bin/env python3
"""Serves a SmolLM2 or a dense Granite 4 model with llama.cpp on loopback for as long as a command runs.

    scripts/llama_server.py HuggingFaceTB/SmolLM2-135M-Instruct -- inoculate run relay --episodes 8

The command is given `--base-url` and `--model`. Needs `llama-server` (as `benches/compare` builds it),
and `pip install gguf huggingface_hub ml_dtypes safetensors`.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import ml_dtypes
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

THREADS = str(os.cpu_count())
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def weights(folder: Path) -> Iterator[tuple[str, numpy.ndarray]]:
    """The tensors under Llama's names. Granite keeps the gate and up matrices as one."""
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "input_linear" in name:
            for part, half in zip(("gate", "up"), numpy.split(tensor, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def convert(folder: Path, path: Path, dtype: str) -> None:
    """Writes a checkpoint as GGUF, in `f32`, `f16` or `bf16`."""
    config = json.loads((folder / "config.json").read_text())
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    is_granite = config["model_type"] == "granitemoehybrid"
    writer = gguf.GGUFWriter(path, "granite" if is_granite else "llama")
    if is_granite:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    # A tag of a tool call must reach the server's parser as text.
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in added
    }
    merges = [it if isinstance(it, str) else " ".join(it) for it in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx" if is_granite else "smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds.get(at, gguf.TokenType.NORMAL) for at in range(len(vocabulary))])
    writer.add_token_merges(merges)
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    with_tools = Path(__file__).with_name("smollm2_tools.jinja")
    template = folder / "chat_template.jinja" if is_granite else with_tools
    writer.add_chat_template(template.read_text())

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in weights(folder):
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring pairs, and `transformers` the two halves of a head.
            halves = tensor.reshape(-1, 2, config["hidden_size"] // heads // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        target = names.get_name(name, try_suffixes=(".weight",)) or name
        if tensor.ndim == 1 or dtype == "f32":
            writer.add_tensor(target, tensor.astype(numpy.float32))
        elif dtype == "f16":
            writer.add_tensor(target, tensor.astype(numpy.float16))
        else:
            raw = tensor.astype(ml_dtypes.bfloat16).view(numpy.uint8)
            writer.add_tensor(target, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def server(model: Path, options: str) -> Iterator[str]:
    """Starts `llama-server` on a free port of loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"-t {THREADS} {options} --host 127.0.0.1 --port {port}"
    command = ["llama-server", "-m", str(model), *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    LOOPBACK.open(f"http://127.0.0.1:{port}/health").close()
                    break
                except OSError:
                    time.sleep(0.1)
            if process.poll() is not None:
                raise subprocess.CalledProcessError(process.returncode, command)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a Hugging Face id")
    parser.add_argument("--options", default="", help="further options of llama-server")
    # A build with no vector instructions, such as conda-forge's, is slow on narrower weights.
    parser.add_argument("--dtype", choices=["f32", "f16", "bf16"], default="f32")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    wanted = ["*.json", "*.jinja", "*.txt", "model.safetensors"]
    folder = Path(snapshot_download(arguments.model, allow_patterns=wanted))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.gguf")
        convert(folder, file, arguments.dtype)
        with server(file, f"--jinja -np 4 -c 8192 {arguments.options}") as url:
            endpoint = ["--base-url", f"{url}/v1", "--model", arguments.model, "--concurrency", "4"]
            return subprocess.run([*arguments.command, *endpoint], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
