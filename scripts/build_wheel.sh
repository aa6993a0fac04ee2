#!/usr/bin/env bash
# `build_wheel.sh FOLDER` writes a wheel there, which installs with no Rust.
set -euo pipefail
out=$(mkdir -p "$1" && cd "$1" && pwd)
cd "$(dirname "$0")/.."
python -m pip install --quiet 'maturin[zig]>=1.9,<2'
if [ "$(uname)" = Linux ]; then
    # Zig links against an old glibc, so that the wheel does not need this machine's.
    maturin build --release --out "$out" --zig --compatibility manylinux_2_28
else
    maturin build --release --out "$out"
fi
