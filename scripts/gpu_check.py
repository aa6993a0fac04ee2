#!/usr/bin/env python3
"""Checks the GPU code on a machine that has no GPU: `gpu_check.py [PART...]`.

results  runs the GPU tests on an emulated CUDA driver, and on the software Vulkan device
counts   counts the launches and read-backs of decoding and of an update, on both
memory   holds the estimate of `check` against what is allocated, for models of real size
nvrtc    compiles every kernel that the earlier parts used for sm_90, with NVIDIA's compiler

It needs Linux, a C++ compiler, Debian's `mesa-vulkan-drivers` and `libvulkan-dev`, and
`pip install 'nvidia-cuda-nvrtc<14' 'nvidia-cuda-runtime<14' 'nvidia-cuda-crt<14' 'nvidia-cuda-cccl<14'`.
None of this says anything of speed.
"""

import ctypes
import functools
import json
import math
import os
import struct
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
EMULATOR = ROOT / "scripts/emulator"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "inoculate-emulator"
KERNELS = CACHE / "kernels"
TOOLKIT = Path(sysconfig.get_path("purelib")) / "nvidia/cu13"
CARGO = ["--release", "--workspace", "--features", "cuda,wgpu"]


class Shape(NamedTuple):
    vocabulary: int
    layers: int
    hidden: int
    inner: int
    heads: int
    key_heads: int
    is_tied: bool = True


class Counts(NamedTuple):
    launches: int
    read_backs: int
    peak: int
    estimate: float


def require(holds: bool, claim: str) -> None:
    print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    if not holds:
        sys.exit(1)


@functools.cache
def environment() -> dict[str, str]:
    """Builds the stand-in libraries, and gives the variables that make a program load them."""
    KERNELS.mkdir(parents=True, exist_ok=True)
    build = ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", f"-I{TOOLKIT}/include"]
    subprocess.run([*build, EMULATOR / "driver.cpp", "-o", CACHE / "libcuda.so"], check=True)
    subprocess.run([*build, EMULATOR / "vulkan.cpp", "-o", CACHE / "libvulkan.so.1"], check=True)
    headers = max(path.stat().st_mtime for path in EMULATOR.glob("*.h"))
    for stale in (path for path in KERNELS.glob("*.so") if path.stat().st_mtime < headers):
        stale.unlink()
    links = {CACHE / f"lib{name}.so": CACHE / "libcuda.so" for name in ("nvrtc", "nccl")}
    for link, target in (links | {KERNELS / "compile": EMULATOR / "compile"}).items():
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    loader = subprocess.check_output(["c++", "-print-file-name=libvulkan.so.1"], text=True)
    return os.environ | {
        "LD_LIBRARY_PATH": str(CACHE),
        "CUDA_PATH": str(TOOLKIT),
        "EMULATOR_KERNELS": str(KERNELS),
        "EMULATOR_LOADER": loader.strip(),
        "EMULATOR_COUNTS": str(CACHE / "counts"),
    }


@functools.cache
def programs() -> dict[str, str]:
    targets = ["--test", "model", "--test", "trainer", "--example", "workload"]
    command = ["cargo", "build", *CARGO, *targets, "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    built = [message for message in messages if message.get("executable")]
    return {message["target"]["name"]: message["executable"] for message in built}


def write_zeros(folder: Path, shape: Shape) -> None:
    """A Qwen2 checkpoint whose weights are a hole in the file, and so take no room."""
    hidden, keys = shape.hidden, shape.hidden // shape.heads * shape.key_heads
    tensors = {
        "model.embed_tokens.weight": [shape.vocabulary, hidden],
        "model.norm.weight": [hidden],
    }
    if not shape.is_tied:
        tensors["lm_head.weight"] = [shape.vocabulary, hidden]
    block = {
        "input_layernorm.weight": [hidden],
        "post_attention_layernorm.weight": [hidden],
        "self_attn.o_proj.weight": [hidden, hidden],
        "mlp.gate_proj.weight": [shape.inner, hidden],
        "mlp.up_proj.weight": [shape.inner, hidden],
        "mlp.down_proj.weight": [hidden, shape.inner],
    }
    for name, width in {"q": hidden, "k": keys, "v": keys}.items():
        block |= {
            f"self_attn.{name}_proj.weight": [width, hidden],
            f"self_attn.{name}_proj.bias": [width],
        }
    for layer in range(shape.layers):
        tensors |= {f"model.layers.{layer}.{name}": sizes for name, sizes in block.items()}
    header, end = {}, 0
    for name, sizes in tensors.items():
        start, end = end, end + 2 * math.prod(sizes)
        header[name] = {"dtype": "BF16", "shape": sizes, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    config = {
        "model_type": "qwen2",
        "vocab_size": shape.vocabulary,
        "num_hidden_layers": shape.layers,
        "hidden_size": hidden,
        "intermediate_size": shape.inner,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.key_heads,
        "max_position_embeddings": 32_768,
        "tie_word_embeddings": shape.is_tied,
    }
    (folder / "config.json").write_text(json.dumps(config))


def count(shape: Shape, device: str, kind: str, prompt: int, reply: int, updates: int) -> Counts:
    with tempfile.TemporaryDirectory() as folder:
        write_zeros(Path(folder), shape)
        command = [
            programs()["workload"],
            folder,
            device,
            kind,
            *map(str, [prompt, reply, updates]),
        ]
        estimate = subprocess.check_output(command, env=environment() | {"EMULATOR_DRY": "1"})
    launches, read_backs, peak = map(int, (CACHE / "counts").read_text().split())
    return Counts(launches, read_backs, peak, float(estimate))


def results() -> None:
    for device in ("cuda", "wgpu"):
        for test in ("model", "trainer"):
            run = subprocess.run(
                [programs()[test], "--ignored", device], env=environment(), check=False
            )
            require(run.returncode == 0, f"{device}: the tests of the {test} pass")


def counts() -> None:
    """Each figure is the difference between two runs, which differ by a step, a layer or an update."""
    two, three = (Shape(64, layers, 64, 128, 4, 2) for layers in (2, 3))
    for device in ("cuda", "wgpu"):
        steps = [
            [count(shape, device, "lora", 20, reply, 0) for reply in (3, 4)]
            for shape in (two, three)
        ]
        few, more = (longer.launches - shorter.launches for shorter, longer in steps)
        each, reads = more - few, steps[0][1].read_backs - steps[0][0].read_backs
        claim = f"{each} launches a layer and {few - 2 * each} more, and {reads} read-back"
        require(
            0 < each <= 8 and reads == 1,
            f"{device}: a step of decoding with an adapter takes {claim}",
        )
        for kind in ("lora", "all"):
            once, twice = (count(two, device, kind, 20, 3, updates) for updates in (1, 2))
            reads = twice.read_backs - once.read_backs
            require(reads == 1, f"{device}: an update of {kind} weights takes {reads} read-back")


def memory() -> None:
    for name, kind, shape in [
        ("SmolLM2-135M", "lora", Shape(49_152, 30, 576, 1_536, 9, 3)),
        ("SmolLM2-135M", "all", Shape(49_152, 30, 576, 1_536, 9, 3)),
        ("Qwen2.5-1.5B", "lora", Shape(151_936, 28, 1_536, 8_960, 12, 2)),
        ("Qwen2.5-1.5B", "all", Shape(151_936, 28, 1_536, 8_960, 12, 2)),
        ("Half of Qwen2.5-3B", "all", Shape(151_936, 18, 2_048, 11_008, 16, 2)),
        ("Qwen2.5-7B", "lora", Shape(152_064, 28, 3_584, 18_944, 28, 4, is_tied=False)),
    ]:
        _, _, peak, estimate = count(shape, "cuda", kind, 512, 128, 3)
        claim = f"{peak / 1e9:.1f} GB allocated, {estimate / 1e9:.1f} GB estimated"
        require(0.6 * estimate <= peak <= estimate, f"{name}'s shape, {kind} weights: {claim}")


def nvrtc() -> None:
    for builtins in (TOOLKIT / "lib").glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    compiler = ctypes.CDLL(str(TOOLKIT / "lib/libnvrtc.so.13"))
    flags = ["--gpu-architecture=sm_90a", f"-I{TOOLKIT}/include", f"-I{TOOLKIT}/include/cccl"]
    options = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
    sources = sorted(KERNELS.glob("*.cu"))
    for source in sources:
        if (done := source.with_suffix(".compiled")).exists():
            continue
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        compiler.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), None, 0, None, None)
        if compiler.nvrtcCompileProgram(program, len(flags), options):
            compiler.nvrtcGetProgramLogSize(program, ctypes.byref(size))
            compiler.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
            require(False, f"{source} compiles:\n{log.value.decode()}")
        compiler.nvrtcDestroyProgram(ctypes.byref(program))
        done.touch()
    require(bool(sources), f"all {len(sources)} kernels compile for sm_90")


PARTS: list[Callable[[], None]] = [results, counts, memory, nvrtc]

if __name__ == "__main__":
    if set(sys.argv[1:]) - {part.__name__ for part in PARTS}:
        sys.exit(__doc__)
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
