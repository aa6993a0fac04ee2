"""Runs `inoculate gateway` or `inoculate serve` on a free port of loopback."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def listening(*command: str | Path) -> Iterator[tuple[str, int]]:
    """Gives its address, with no path, and its process id. Its notes are shown only if it fails."""
    with (
        tempfile.TemporaryFile("w+") as notes,
        subprocess.Popen(
            [*command, "--port", "0"], stdout=subprocess.PIPE, stderr=notes, text=True
        ) as process,
    ):
        try:
            lines = (line for line in process.stdout or [] if "ANTHROPIC_BASE_URL=" in line)
            line = next(lines, None)
            if line is None:
                raise subprocess.CalledProcessError(process.wait(), command)
            yield line.partition("=")[2].strip(), process.pid
        finally:
            if process.poll():
                notes.seek(0)
                sys.stderr.write(notes.read())
            process.kill()
