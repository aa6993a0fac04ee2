"""The lines that a worker writes to inoculate. Whatever a library prints goes to standard error."""

import json
import os
import time
from typing import Any

Json = dict[str, Any]

_answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
_last_line = 0.0


class BadInput(Exception):
    """The user can mend this by changing a file or an argument."""


def send(line: Json) -> None:
    global _last_line
    print(json.dumps(line, allow_nan=False), file=_answers, flush=True)
    _last_line = time.monotonic()


def show_progress() -> None:
    """A worker that stays silent for too long is taken to hang."""
    if os.environ.get("RANK", "0") == "0" and time.monotonic() > _last_line + 0.2:
        send({"progress": True})
