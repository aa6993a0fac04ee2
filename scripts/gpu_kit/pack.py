#!/usr/bin/env python3
"""Packs all that checks and times a GPU into one small file: `pack.py [ARCHIVE]`.

The other machine needs Linux, NVIDIA's driver and PyTorch with `transformers`, but no network and no
Rust. There, each of these parts ends within seven minutes:

    tar xf gpu-kit.tar.xz && python3 gpu-kit/kit.py check|time|train|torch --out FOLDER
"""

import json
import lzma
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LIMIT = 45_000_000
# The same features as in every other check of the GPU code, so that one build serves all.
CARGO = ["cargo", "build", "--release", "--workspace", "--features", "cuda,wgpu"]
TARGETS = ["--bin=inoculate", "--bench=ours", "--test=model", "--test=trainer"]
FIXTURES = "plugins/model/tests/fixtures"
# Pure Python, and seldom installed beside PyTorch. The stand-ins for TRL's imports fit this version.
PEERS = ["peft", "trl~=1.21.0"]


def build(*targets: str) -> dict[str, str]:
    """The path of each program, by its name."""
    command = [*CARGO, *targets, "--message-format", "json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    built = [message for message in messages if message.get("executable")]
    return {message["target"]["name"]: message["executable"] for message in built}


def fill(kit: Path) -> None:
    (kit / "bin").mkdir(parents=True)
    for name, program in build(*TARGETS).items():
        subprocess.run(["strip", "-o", kit / "bin" / name, program], check=True)
    for name in ("kit.py", "stages.py", "duel.ron"):
        shutil.copy(HERE / name, kit)
    for name in ("torch_check.py", "torch_models.py", "mock_vllm.py"):
        shutil.copy(HERE.parent / name, kit)
    shutil.copytree(ROOT / FIXTURES, kit / "tests/fixtures")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "benches/peers", kit / "python/peers", ignore=ignored)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", kit / "python", *PEERS], check=True)


def pack(archive: Path) -> None:
    # The programs have much code in common, and so large a window stores it only once.
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "dict_size": 128 << 20}]
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        fill(kit := Path(scratch, "gpu-kit"))
        with (
            lzma.open(archive, "wb", filters=filters) as file,
            tarfile.open(fileobj=file, mode="w") as tar,
        ):
            tar.add(kit, kit.name)
    size = archive.stat().st_size
    print(f"{archive}: {size / 1e6:.1f} MB")
    if size >= LIMIT:
        sys.exit(f"that is over the limit of {LIMIT / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) > 2 or any(word.startswith("-") for word in sys.argv[1:]):
        sys.exit(__doc__)
    pack(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "target/gpu-kit.tar.xz")
