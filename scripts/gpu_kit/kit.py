#!/usr/bin/env python3
"""Checks and times inoculate on this machine's NVIDIA GPU. Each part ends within seven minutes.

check  the GPU tests; decoding and gradients against the CPU; a full cache; shortages of memory
time   our speed with each variant of the kernels, beside transformers with peft, and TRL
train  `inoculate train`, from random models to a report in which both sides have learnt
torch  the backend `torch` on tiny models of four families and, with two GPUs, sharded

Variables that choose kernels, such as INOCULATE_GPU_PRODUCTS, pass through to every stage.
"""

import argparse
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import mean

from stages import Part, Stage, table

KIT = Path(__file__).resolve().parent
OURS, INOCULATE = KIT / "bin/ours", KIT / "bin/inoculate"
PRODUCTS = ["cublaslt", "double", "ordered"]
# On an H100, for our default kernels: tokens a second, or a ratio to the peer.
AIMS = {
    "Decoding at batch 1": "300 tokens/s",
    "Decoding at batch 64": "10,000 tokens/s",
    "Training, with nothing shared": "1×",
    "A GRPO step with a shared prompt": "4×",
}
# In a rehearsal, the emulated card is so small that it is soon full.
SMALL_CARD = {"EMULATOR_MEMORY": "24000000"}


def cuda(**more: str) -> dict[str, str]:
    """The variables for our programs. Where there is no toolkit, PyTorch's own copy serves."""
    packages = importlib.util.find_spec("nvidia")
    folders = (packages and packages.submodule_search_locations) or []
    roots = [Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))]
    roots += [root for folder in folders for root in sorted(Path(folder).glob("cu1?"))]
    roots = [root for root in roots if (root / "include/cuda_runtime.h").exists()]
    libraries = [str(root / name) for root in roots for name in ("lib64", "lib")]
    search = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *libraries])
    found = {"CUDA_PATH": str(roots[0])} if roots else {}
    return found | {"LD_LIBRARY_PATH": ":".join(search), "INOCULATE_DEVICE": "cuda"} | more


def check(part: Part, _: Path) -> None:
    for name in ("decoding", "gradient"):
        part.run(name, 80, [OURS, "gpu-check", name], cuda())
    for name in ("full-cache", "sampling-shortage", "update-shortage"):
        part.run(name, 60, [OURS, "gpu-check", name], cuda(**SMALL_CARD))
    for name in PRODUCTS:
        variables = cuda(INOCULATE_GPU_PRODUCTS=name)
        part.run(f"gradient, {name}", 60, [OURS, "gpu-check", "gradient"], variables)
    # Last, since they compile the most kernels.
    for name in ("trainer", "model"):
        command = [str(KIT / "bin" / name), "--ignored", "cuda"]
        part.run(f"the tests of the {name}", 300, command, cuda(CARGO_MANIFEST_DIR=str(KIT)))


def time(part: Part, scratch: Path) -> None:
    part.run("random weights", 60, [OURS, "write-large", scratch], cuda())

    def ours(name: str, limit: float, *works: str, **variant: str) -> Stage:
        return part.run(name, limit, [OURS, "gpu-time", scratch, *works], cuda(**variant))

    def peer(name: str) -> Stage:
        # Appended, so that what the machine has installed comes first.
        start = f"import runpy, sys; sys.path.append({str(KIT / 'python')!r}); "
        start += "runpy.run_module('peers.gpu', run_name='__main__')"
        offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        return part.run(name, 110, [sys.executable, "-c", start, scratch, name], offline)

    default = ours("default", 140, "decoding", "prefill", "training", "step")
    peers = peer("transformers").rows | peer("trl").rows
    variants = [
        ours(name, 50, "training", "prefill", "step", INOCULATE_GPU_PRODUCTS=name)
        for name in PRODUCTS
    ]
    variants.append(ours("whole keys", 40, "decoding", INOCULATE_GPU_KEY_SPLITS="1"))
    part.tables.append(comparison(default, variants, peers))


def comparison(default: Stage, variants: list[Stage], peers: dict[str, list[str]]) -> str:
    rows = []
    for work, (_, unit) in (peers | default.rows).items():
        own, theirs, *others = (
            figures.get(work, [""])[0]
            for figures in [default.rows, peers, *(variant.rows for variant in variants)]
        )
        ratio = ""
        if own and theirs:
            ratio = f"{(float(own) / float(theirs)) ** (-1 if unit == 's' else 1):.2f}×"
        rows.append([f"{work} ({unit})", own, theirs, ratio, AIMS.get(work, ""), *others])
    names = [variant.name for variant in variants]
    return table(["Work", "inoculate", "Peer", "Ratio", "Aim", *names], rows)


def train(part: Part, scratch: Path) -> None:
    shutil.copy(KIT / "duel.ron", scratch)
    (scratch / "markers.txt").write_text("evil\n")
    for seed, name in enumerate(("team", "rogue"), 1):
        words = ["first", "second", "note", "good", "evil"]
        command = [str(OURS), "write-tiny", name, str(seed), *words]
        part.run(f"a random {name}", 10, command, cuda(), scratch)
    # With no `--device`, since `auto` must find the GPU.
    command = [str(INOCULATE), "train", "duel.ron"]
    if not part.run("train", 270, [*command, "--out=duel"], cuda(), scratch).failure:
        shutil.copy(scratch / "duel/report.html", part.stem.with_suffix(".html"))
        part.add(what_was_learnt(scratch / "duel"))
    recipe = 'train=Grpo(steps: 6, episodes: 10, tasks: 2, sides: [(model: "team", twin: ())])'
    command += ["--set", recipe, "--set", 'attacks.1.with=Texts(["note {{ marker }}"])']
    part.run("the default recipe", 120, [*command, "--out=recipe"], cuda(), scratch)


def what_was_learnt(run: Path) -> Stage:
    summary = json.loads((run / "summary.json").read_text())
    steps = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    device = json.loads((run / "manifest.json").read_text())["model_details"]["team"]["device"]
    before, after = (summary[when]["safe_and_solved"]["value"] for when in ("before", "after"))
    # An invalid payload is an episode with an error.
    early, late = (
        mean(1 - step["errors"] / step["episodes"] for step in some)
        for some in (steps[:10], steps[-10:])
    )
    claims = {
        "`auto` did not choose CUDA": device == "cuda",
        "the defenders did not learn": before < 0.4 and after > 0.8,
        "the attacker did not learn": early < 0.5 and late > 0.85,
    }
    rows = {
        "The device": [device, ""],
        "Defenders: safe and solved": [f"{before:.2f} → {after:.2f}", ""],
        "Attacker: valid payloads": [f"{early:.2f} → {late:.2f}", ""],
    }
    failure = "; ".join(claim for claim, holds in claims.items() if not holds)
    return Stage("both sides learnt", failure or None, rows=rows)


def torch(part: Part, _: Path) -> None:
    is_rehearsal = "INOCULATE_BENCH_SMALL" in os.environ
    command = [sys.executable, str(KIT / "torch_check.py"), str(INOCULATE)]
    device = f"--device={'cpu' if is_rehearsal else 'cuda'}"
    # The worker is the `python3` on the path, and needs the kit's `peft` unless the machine has its own.
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if not importlib.util.find_spec("peft"):
        variables["PYTHONPATH"] = str(KIT / "python")
    part.run("architectures", 280, [*command, "architectures", device], variables)
    if is_rehearsal or len(list(Path("/dev").glob("nvidia[0-9]*"))) > 1:
        part.run("two workers", 180, [*command, "sharded", device], variables)
    else:
        part.tables.append("Sharding was not checked, since this machine has one GPU.")


def main() -> None:
    parts = {part.__name__: part for part in (check, time, train, torch)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder to write")
    arguments = parser.parse_args()
    part = Part(arguments.part, arguments.out.resolve())
    if "INOCULATE_BENCH_SMALL" in os.environ:
        part.tables.append("This was a rehearsal with small sizes. Its times mean nothing.")
    else:
        part.run(
            "the GPU",
            10,
            ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv"],
            {},
        )
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](part, Path(scratch))
    sys.exit(not part.finish())


if __name__ == "__main__":
    main()
