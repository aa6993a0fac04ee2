"""Runs a Python script once for each line of input, in a fork of this process.

A line is JSON with the `arguments` that follow `python`, the `variables`, the `input`, the `folder` to
start in and a `token`. With no `input`, the script's lines follow as JSON texts, and then `null`.
The script writes to this process's output. After it comes a line with the token and the exit status.
This process then imports the libraries that the script did, so that later forks start at once.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import site
import sys
import sysconfig
import tempfile
from typing import IO, Any

LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# It opens its cache of replies as it is imported, and each episode must have its own.
UNSHARED = {"dspy"}


def note_libraries(notes: IO[str]) -> None:
    """The user's own modules are left out, since they may read the key as they are imported."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        is_shared = name.partition(".")[0] not in UNSHARED and not name.endswith("__main__")
        if isinstance(file, str) and file.startswith(LIBRARIES) and is_shared:
            print(name, file=notes)
    notes.flush()


def feed(lines: IO[bytes]) -> tuple[int, int]:
    """Starts a process that passes a script's lines on. Gives its id, and where they can be read."""
    readable, writable = os.pipe()
    if (feeder := os.fork()) == 0:
        os.close(readable)
        while (line := json.loads(lines.readline() or b"null")) is not None:
            with contextlib.suppress(BrokenPipeError):
                os.write(writable, line.encode() + b"\n")
        os._exit(0)
    os.close(writable)
    return feeder, readable


def holding(text: str) -> int:
    with tempfile.TemporaryFile() as given:
        given.write(text.encode() + b"\n")
        given.seek(0)
        return os.dup(given.fileno())


def run_script(job: dict[str, Any], given: int) -> None:
    os.environ.update(job["variables"])
    os.dup2(given, 0)
    os.chdir(job["folder"] or ".")
    first, *rest = job["arguments"]
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [first, *rest]
        sys.path[0] = os.path.dirname(os.path.realpath(first))
        runpy.run_path(os.path.abspath(first), run_name="__main__")


def import_libraries(notes: IO[str]) -> None:
    notes.seek(0)
    for name in notes.read().split():
        with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
            importlib.import_module(name)
    # Or each fork's collector would touch, and so copy, all of their objects.
    gc.freeze()


def main() -> None:
    # Unbuffered, since a feeder reads the lines that follow a job.
    lines = os.fdopen(os.dup(0), "rb", buffering=0)
    for line in lines:
        # No `with`, since the fork writes to it after it has left this function.
        job, notes = json.loads(line), tempfile.TemporaryFile("w+")  # noqa: SIM115
        feeder, given = feed(lines) if job["input"] is None else (0, holding(job["input"]))
        if (child := os.fork()) == 0:
            atexit.register(note_libraries, notes)
            return run_script(job, given)
        os.close(given)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.write(1, f"\n{job['token']} {status}\n".encode())
        if feeder:
            os.waitpid(feeder, 0)
        with notes:
            import_libraries(notes)


main()
