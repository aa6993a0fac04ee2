"""Runs a Python script once for each line of input, in a fork of this process.

A line is JSON with the `arguments` that follow `python`, the `variables`, the `input` and a `token`.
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


def run_script(job: dict[str, Any]) -> None:
    os.environ.update(job["variables"])
    with tempfile.TemporaryFile() as given:
        given.write(job["input"].encode() + b"\n")
        given.seek(0)
        os.dup2(given.fileno(), 0)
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
    for line in os.fdopen(os.dup(0), "rb"):
        # No `with`, since the fork writes to it after it has left this function.
        job, notes = json.loads(line), tempfile.TemporaryFile("w+")  # noqa: SIM115
        if (child := os.fork()) == 0:
            atexit.register(note_libraries, notes)
            return run_script(job)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.write(1, f"\n{job['token']} {status}\n".encode())
        with notes:
            import_libraries(notes)


main()
