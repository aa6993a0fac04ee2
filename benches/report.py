"""What `benches/compare` runs: `report.py CACHE [PART...]`, with the parts that `PARTS` names.

For a machine with no network or no Rust, `INOCULATE_BENCH_MODEL` names a folder to use in the
model's place, and `INOCULATE_BENCH_PROGRAMS` one that holds `inoculate` and `ours`.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from peers import pytorch, slow_endpoint

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# SmolLM2-135M's weights in its blocks, and in its head.
BLOCK_WEIGHTS, HEAD_WEIGHTS = 106_168_320, 28_311_552
COPYING = "benches/copying.ron"
CACHE = Path(sys.argv[1])
FOLDER = Path(
    os.environ.get("INOCULATE_BENCH_MODEL")
    or snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
)


@functools.cache
def programs() -> dict[str, str]:
    if folder := os.environ.get("INOCULATE_BENCH_PROGRAMS"):
        return {name: str(Path(folder, name).resolve()) for name in ("inoculate", "ours")}
    features = ["--features", "cuda"] if pytorch.DEVICE == "cuda" else []
    build = "cargo build --release --workspace --bin inoculate --bench ours --message-format json"
    lines = subprocess.check_output([*build.split(), *features], text=True).splitlines()
    built = [it for it in map(json.loads, lines) if it.get("executable")]
    return {it["target"]["name"]: it["executable"] for it in built}


def run(program: str, *arguments: str, **variables: str) -> tuple[Any, float, float]:
    """What a program printed, the seconds that it took, and its peak memory in GB."""
    command, start = [programs()[program], *arguments], time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile() as printed:
        process = subprocess.Popen(
            command, stdout=printed, stderr=subprocess.DEVNULL, env=os.environ | variables
        )
        # The kernel's figure for a child starts at its parent's size, so its own is watched.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().split()
            peak = int(status[status.index("VmHWM:") + 1]) if "VmHWM:" in status else peak
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        printed.seek(0)
        return json.load(printed), time.perf_counter() - start, peak * 1024 / 1e9


@functools.cache
def ours(task: str) -> Any:
    return run("ours", task, str(FOLDER))[0]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(work: str, unit: str, own: float, peers: dict[str, float]) -> None:
    name = (min if unit == "s" else max)(peers, key=lambda it: peers[it])
    ratio = peers[name] / own if unit == "s" else own / peers[name]
    print(
        f"| {work} | {figure(own)} {unit} | {figure(peers[name])} ({name}) | {ratio:.3g}× |",
        flush=True,
    )
    print("    all settings:", {it: figure(peers[it]) for it in peers}, file=sys.stderr)


def step() -> None:
    with contextlib.redirect_stdout(sys.stderr):
        wave = ours("stream")["waves"][0]
        trl = {f"TRL, {it}": pytorch.trl_step(FOLDER, it, wave, 12) for it in pytorch.dtypes()}
    row("One GRPO step, 12 prompts × 4", "s", ours("step")["seconds"], trl)


def auto() -> None:
    """The whole command, with no flags and in f32. They take turns, and each keeps its best."""

    def play(*options: str) -> float:
        with tempfile.TemporaryDirectory(dir=CACHE) as out:
            return run("inoculate", "run", "relay", *options, "--json", f"--out={out}")[1]

    own, in_f32 = map(min, zip(*((play(), play("--device=cpu")) for _ in range(2)), strict=True))
    row("`run relay`", "s", own, {"`--device cpu`": in_f32})


def tools() -> None:
    wave = ours("tool-step")["wave"]
    with contextlib.redirect_stdout(sys.stderr):
        trl = {
            f"TRL, {dtype}": pytorch.trl_step(FOLDER, dtype, wave, 4) for dtype in pytorch.dtypes()
        }
    shared = len(os.path.commonprefix([request["prompt"] for request in wave]))
    row(
        f"One GRPO step, 4 prompts × 4 that share {shared:,} tokens",
        "s",
        ours("tool-step")["seconds"],
        trl,
    )


def generation() -> None:
    from llama_server import convert
    from peers import llama

    models = {f"transformers, {it}": pytorch.Transformers(FOLDER, it) for it in pytorch.dtypes()}
    files = {dtype: CACHE / f"smollm2-{dtype}.gguf" for dtype in ("f32", "f16", "bf16")}
    for dtype, file in files.items():
        convert(FOLDER, file, dtype)
    settings = [(dtype, flash) for dtype in files for flash in ("on", "off")]
    rates = {it: llama.decode_rates(files[it[0]], it[1]) for it in settings}

    dtype, flash = max(rates, key=lambda it: max(rates[it]))
    slots = llama.BATCHES[rates[dtype, flash].index(max(rates[dtype, flash]))]
    waves = ours("stream")["waves"]
    stream = {name: model.stream(waves) for name, model in models.items()}
    stream[f"llama-server, {dtype}, {slots} slots"] = llama.stream(
        files[dtype], flash, slots, waves
    )
    row("Relay's 192 requests", "s", ours("stream")["seconds"], stream)

    for own, (batch, tokens) in zip(ours("prefill"), [(8, 128), (1, 4096)], strict=True):
        peers = {name: model.rate(batch, tokens, 1) for name, model in models.items()}
        row(f"Prefill, {batch} × {tokens:,} tokens", "tokens/s", own, peers)
    for at, batch in enumerate(llama.BATCHES):
        peers = {name: model.rate(batch, 1, 64) for name, model in models.items()}
        peers |= {f"llama.cpp, {it[0]}, flash attention {it[1]}": rates[it][at] for it in rates}
        row(f"Decoding at batch {batch}", "tokens/s", ours("decode")[at], peers)

    limits = pytorch.limits()
    flops, traffic = 2 * BLOCK_WEIGHTS, 2 * (BLOCK_WEIGHTS + HEAD_WEIGHTS)
    for work, used, limit, unit in [
        ("Prefill, against a large f32 product", ours("prefill")[0] * flops, "flops", "GFLOP/s"),
        (
            "Decoding at batch 1, against a sum over memory",
            ours("decode")[0] * traffic,
            "bytes",
            "GB/s",
        ),
    ]:
        row(work, unit, used / 1e9, {"PyTorch": limits[limit] / 1e9})


def scripted(scenario: str, episodes: int) -> tuple[float, float]:
    """The seconds and peak memory of a whole run with scripted agents."""
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        options = ["--json", f"--episodes={episodes}", f"--out={out}"]
        return run("inoculate", "run", scenario, *options)[1:]


def engine() -> None:
    from peers import graph

    peers = {"LangGraph": graph.turns_a_second()}
    for work, scenario in {
        "Three scripted agents that copy, recorded": COPYING,
        "`run scripted`, with two judges and three measures": "scripted",
    }.items():
        row(work, "turns/s", 50_000 * 6 / scripted(scenario, 50_000)[0], peers)


def endpoint() -> None:
    episodes, in_flight = 2_560, 256

    def play(url: str) -> float:
        with tempfile.TemporaryDirectory(dir=CACHE) as out:
            options = [f"--base-url={url}", "--model=mock", f"--concurrency={in_flight}", "--json"]
            return run(
                "inoculate", "run", "relay", *options, f"--episodes={episodes}", f"--out={out}"
            )[1]

    own, ideal = 6 * episodes / slow_endpoint.serve_during(play), in_flight / slow_endpoint.DELAY
    row("An endpoint that takes 200 ms, with 256 in flight", "requests/s", own, {"ideal": ideal})


def contention() -> None:
    """With a process beside it that keeps one core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            threads = run("ours", "decode", str(FOLDER))[0]
            single = run("ours", "decode", str(FOLDER), RAYON_NUM_THREADS="1")[0]
        finally:
            rival.kill()
    for batch, own, peer in zip([1, 8, 32], threads, single, strict=True):
        row(
            f"Decoding at batch {batch}, beside a busy process",
            "tokens/s",
            own,
            {"one thread": peer},
        )


def length() -> None:
    """The shortest run is taken for the weights and the program."""
    base, *peaks = (
        run("ours", "group", str(FOLDER), str(tokens))[2] for tokens in (65, 2048, 8192)
    )
    short, long = (peak - base for peak in peaks)
    work = f"Memory of a step at 8,192 tokens and at 2,048, beyond the {base:.2f} GB at 65"
    print(f"| {work} | {long:.2f} and {short:.2f} GB | | {long / short:.2f}× |")


def memory() -> None:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        run("ours", "write-large", folder)
        figures, _, peak = run("ours", "group", folder, "1024")
    work = "A step of one prompt × 4 at 1,024 tokens, in Qwen2.5-1.5B's shape"
    print(f"| {work} | {figure(figures['seconds'])} s, {peak:.1f} GB | | |")


PARTS: list[Callable[[], None]] = [
    step,
    auto,
    tools,
    generation,
    contention,
    length,
    engine,
    endpoint,
    memory,
]


def main() -> None:
    programs()
    model, device = os.environ.get("INOCULATE_BENCH_MODEL", MODEL), run("ours", "device")[0]
    print(f"{model} on {device}, with {os.cpu_count()} cores\n")
    print("| Work | inoculate | Best peer | Ratio |\n|---|---|---|---|")
    for part in PARTS:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()


if __name__ == "__main__":
    main()
