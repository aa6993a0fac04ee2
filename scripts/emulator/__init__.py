"""An emulated CUDA driver, and a Vulkan loader that counts. Together they stand in for a GPU."""

import functools
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

EMULATOR = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "inoculate-emulator"
KERNELS = CACHE / "kernels"
TOOLKIT = Path(sysconfig.get_path("purelib")) / "nvidia/cu13"


class Counts(NamedTuple):
    launches: int
    read_backs: int
    allocations: int
    compilations: int
    peak: int


def last_counts() -> Counts:
    """Those of the last program that ended."""
    return Counts(*map(int, (CACHE / "counts").read_text().split()))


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
    links = {CACHE / f"lib{name}.so": CACHE / "libcuda.so" for name in ("nvrtc", "cublasLt")}
    for link, target in (links | {KERNELS / "compile": EMULATOR / "compile"}).items():
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    loader = subprocess.check_output(["c++", "-print-file-name=libvulkan.so.1"], text=True)
    return os.environ | {
        "LD_LIBRARY_PATH": str(CACHE),
        # What the emulator compiles must never reach the cache of real kernels.
        "XDG_CACHE_HOME": str(CACHE),
        "CUDA_PATH": str(TOOLKIT),
        "EMULATOR_KERNELS": str(KERNELS),
        "EMULATOR_LOADER": loader.strip(),
        "EMULATOR_COUNTS": str(CACHE / "counts"),
    }
