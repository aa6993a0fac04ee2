"""Answers one JSON line with another. The first worker reads them, and passes each on."""

import json
import sys
import traceback
from importlib.metadata import PackageNotFoundError, version

from .channel import BadInput, send

PACKAGES = {"torch": (2, 9), "transformers": (5, 27), "peft": (0, 22)}


def require(packages: dict[str, tuple[int, int]]) -> None:
    def is_missing(name: str) -> bool:
        try:
            return tuple(map(int, version(name).split(".")[:2])) < packages[name]
        except PackageNotFoundError:
            return True

    missing = [f"'{name}>={a}.{b}'" for name, (a, b) in packages.items() if is_missing(name)]
    if missing:
        command = f"{sys.executable} -m pip install {' '.join(missing)}"
        raise BadInput(f"packages are missing or too old; install them with: {command}")


def serve() -> None:
    require(PACKAGES)
    from .group import Group
    from .operations import Operations

    group = Group(device=sys.argv[1])
    operations = Operations(group)
    if group.rank == 0:
        send({"answer": {"workers": group.size, "device": group.name}})
    while line := group.share(sys.stdin.readline() if group.rank == 0 else ""):
        request = json.loads(line)
        if request.get("model", {}).get("quantize"):
            require({"bitsandbytes": (0, 51)})
        answer = getattr(operations, request.pop("op"))(**request)
        if group.rank == 0:
            send({"answer": answer})
    send({"answer": None})


def main() -> None:
    try:
        serve()
    except BadInput as error:
        send({"refusal": str(error)})
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        is_shortage = "MemoryError" in type(error).__name__ or "allocate memory" in str(error)
        send({"shortage" if is_shortage else "failure": f"{type(error).__name__}: {error}"})
