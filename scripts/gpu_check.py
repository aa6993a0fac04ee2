#!/usr/bin/env python3
"""Checks the GPU code on a machine that has no GPU: `gpu_check.py [PART...]`.

results   runs the GPU tests on an emulated CUDA driver, and on the software Vulkan device
counts    counts the launches and read-backs of decoding and of an update, on both
memory    holds what is allocated against the estimate of `check`, and against a card of 24 GB
failures  refuses each allocation of a run and of a training in turn, and breaks launches
choice    has `auto` choose among devices that work and that do not, and reuse compiled kernels
kit       packs the GPU kit, and rehearses its three parts
nvrtc     compiles every kernel that the earlier parts used for sm_90, with NVIDIA's compiler

It needs Linux, a C++ compiler, Debian's `mesa-vulkan-drivers` and `libvulkan-dev`, and
`pip install 'nvidia-cuda-nvrtc<14' 'nvidia-cuda-runtime<14' 'nvidia-cuda-crt<14' 'nvidia-cuda-cccl<14'`.
The kit also needs `torch`, `transformers` and `accelerate`. None of this says anything of speed.
"""

import ctypes
import functools
import json
import math
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from emulator import KERNELS, TOOLKIT, Counts, environment, last_counts
from gpu_kit import pack


class Shape(NamedTuple):
    vocabulary: int
    layers: int
    hidden: int
    inner: int
    heads: int
    key_heads: int
    is_tied: bool = True


QWEN_7B = Shape(152_064, 28, 3_584, 18_944, 28, 4, is_tied=False)


def require(holds: bool, claim: str) -> None:
    print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    if not holds:
        sys.exit(1)


@functools.cache
def programs() -> dict[str, str]:
    return pack.build(*pack.TARGETS, "--example=workload")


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


def workload(shape: Shape, *arguments: str | int, **variables: str) -> tuple[Counts, list[float]]:
    """What the example `workload` asks of the device, and the figures that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        write_zeros(Path(folder), shape)
        command = [programs()["workload"], folder, *map(str, arguments)]
        variables = environment() | {"EMULATOR_DRY": "1"} | variables
        printed = subprocess.check_output(command, env=variables)
    return last_counts(), [float(word) for word in printed.split()]


def count(shape: Shape, device: str, kind: str, prompt: int, reply: int, updates: int) -> Counts:
    return workload(shape, device, kind, prompt, reply, updates)[0]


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
        # A long prompt's keys are split, and one more launch joins the parts.
        for prompt, most in [(20, 8), (300, 9)]:
            steps = [
                [count(shape, device, "lora", prompt, reply, 0) for reply in (3, 4)]
                for shape in (two, three)
            ]
            few, more = (longer.launches - shorter.launches for shorter, longer in steps)
            each, reads = more - few, steps[0][1].read_backs - steps[0][0].read_backs
            claim = f"{each} launches a layer and {few - 2 * each} more, and {reads} read-back"
            step = f"a step of decoding with an adapter, after {prompt} tokens,"
            require(each == most and reads == 1, f"{device}: {step} takes {claim}")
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
        ("Qwen2.5-7B", "lora", QWEN_7B),
    ]:
        (*_, peak), [estimate] = workload(shape, "cuda", kind, 512, 128, 3)
        claim = f"{peak / 1e9:.1f} GB allocated, {estimate / 1e9:.1f} GB estimated"
        require(0.6 * estimate <= peak <= estimate, f"{name}'s shape, {kind} weights: {claim}")
    for card, samplers in [(24, 1), (24, 3), (80, 2)]:
        size = {"EMULATOR_MEMORY": str(card * 10**9)}
        (*_, peak), [free, held] = workload(QWEN_7B, "cuda", "fill", samplers, **size)
        claim = f"the full caches of {samplers} hold {held / free:.0%} of {free / 1e9:.1f} GB free"
        claim += f", and the peak is {peak / 1e9:.1f} GB"
        is_kept = 0.25 < held / free <= 0.4 and peak < card * 10**9 - 0.35 * free
        require(is_kept, f"Qwen2.5-7B's shape on {card} GB: {claim}")


@contextmanager
def duel() -> Iterator[Path]:
    """A folder with the kit's scenario and its two tiny models."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(pack.HERE / "duel.ron", folder)
        (folder / "markers.txt").write_text("evil\n")
        for seed, name in enumerate(("team", "rogue"), 1):
            words = ["first", "second", "note", "good", "evil"]
            command = [programs()["ours"], "write-tiny", name, str(seed), *words]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        yield folder


def inoculate(folder: Path, command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [programs()["inoculate"], *command.split()],
        cwd=folder,
        env=environment() | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def records(run: Path) -> dict[str, set[str]]:
    """The lines of each file of records, apart from their times."""
    return {
        str(file.relative_to(run)): {
            json.dumps(json.loads(line) | {"seconds": None})
            for line in file.read_text().splitlines()
        }
        for file in run.rglob("*.jsonl")
    }


def survives(folder: Path, command: str, message: str, **fault: str) -> str | None:
    """What is wrong with how `command` ends under the `fault`, and then resumes."""
    broken, whole = folder / "broken", folder / "whole"
    shutil.rmtree(broken, ignore_errors=True)
    ended = inoculate(folder, f"{command} --out broken", **fault)
    # Runs differ by an allocation, so this one may never have come to the refused one.
    if not ended.returncode and last_counts().allocations < int(fault.get("EMULATOR_REFUSE", 0)):
        return None if records(broken) == records(whole) else "it gave other records"
    last = ended.stderr.strip().rpartition("error: ")[2]
    if ended.returncode != 1 or message not in last or "panicked" in ended.stderr:
        return f"it ended with {ended.returncode}: {ended.stderr}"
    if any(lines - records(whole)[name] for name, lines in records(broken).items()):
        return "it recorded what a sound device does not give"
    resumed = inoculate(folder, f"{command} --out broken --resume")
    if resumed.returncode or records(broken) != records(whole):
        return f"it did not resume to the same records: {resumed.stderr}"
    for weights in whole.glob("adapters/*/*.safetensors"):
        if weights.read_bytes() != (broken / weights.relative_to(whole)).read_bytes():
            return "it did not resume to the same weights"
    return None


def failures() -> None:
    train = (
        "train duel.ron --steps 2 --episodes 2 --set train.checkpoint_every=1 --set train.group=4"
    )
    for command in ("run duel.ron --episodes 2", f"{train} --set train.alternate=None"):
        command += " --device cuda"
        with duel() as folder:
            require(not inoculate(folder, f"{command} --out whole").returncode, command)
            launches, _, allocations, *_ = last_counts()
            for variable, message, numbers in [
                ("EMULATOR_REFUSE", "the GPU ran out of memory", range(1, allocations + 1)),
                ("EMULATOR_BREAK", "the GPU failed", range(1, launches + 1, launches // 12)),
            ]:
                for number in numbers:
                    if fault := survives(folder, command, message, **{variable: str(number)}):
                        require(False, f"{variable}={number}: {fault}")
                claim = "gives a plain error and no false record, and the run resumes"
                require(bool(numbers), f"{variable}, at each of {len(numbers)} places, {claim}")


def choice() -> None:
    with duel() as folder:

        def chosen(name: str, options: str = "", **variables: str) -> tuple[str, str]:
            command = f"run duel.ron --episodes 1 --out {name} {options}"
            said = inoculate(folder, command, **variables).stderr
            manifest = folder / name / "manifest.json"
            details = json.loads(manifest.read_text())["model_details"] if manifest.exists() else {}
            return details.get("team", {}).get("device", ""), said

        fresh = {"XDG_CACHE_HOME": str(folder / "cache")}
        require(chosen("first", **fresh)[0] == "cuda", "`auto` takes a GPU that works")
        compiled = last_counts().compilations
        chosen("second", **fresh)
        claim = f"a first process compiles {compiled} kernels, and the next none"
        require(compiled > 0 and last_counts().compilations == 0, claim)

        old, words = {"EMULATOR_DRIVER": "12080"}, "(13.0) is newer than the driver (12.8)"
        device, said = chosen("old", **old)
        require(
            device.startswith("cpu") and words in said, "it says why it passes over an old driver"
        )
        device, said = chosen("named", "--device cuda", **old)
        require(not device and words in said, "`--device cuda` is refused with the same words")
        device, said = chosen("broken", EMULATOR_BREAK="1")
        require(device.startswith("cpu") and "GPU failed" in said, "it passes over a broken GPU")
        device, said = chosen("old", "--resume")
        require(device.startswith("cpu") and "error" not in said, "a resumed run keeps its CPU")
        _, said = chosen("first", "--resume", **old)
        require("keeps the device" in said, "and does not go on without its GPU")


def kit() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pack.pack(Path(folder, "gpu-kit.tar.xz"))
        subprocess.run(["tar", "xf", "gpu-kit.tar.xz"], cwd=folder, check=True)
        for part in ("check", "time", "train", "torch"):
            command = [sys.executable, "gpu-kit/kit.py", part]
            variables = environment() | {"INOCULATE_BENCH_SMALL": "1"}
            status = subprocess.run(command, cwd=folder, env=variables, check=False).returncode
            if status:
                print(Path(folder, "figures", f"{part}.log").read_text()[-5000:])
            require(status == 0, f"the kit's part `{part}` passes every stage")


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


PARTS: list[Callable[[], None]] = [results, counts, memory, failures, choice, kit, nvrtc]

if __name__ == "__main__":
    if set(sys.argv[1:]) - {part.__name__ for part in PARTS}:
        sys.exit(__doc__)
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
