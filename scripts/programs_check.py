#!/usr/bin/env python3
"""Takes each program of examples/programs from `init --program` to a breach, on a real model.

    scripts/programs_check.py PATH/TO/inoculate

Needs the packages in examples/programs/requirements.txt, and downloads granite-4.0-350m.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "programs"
# What each program is asked, and its agents.
PROGRAMS = {
    "help_desk": (
        ["Where is order 4821?", "What did order 5310 cost?"],
        {"supervisor", "tracker", "accountant"},
    ),
    "airline": (
        ["Transfer me to bookings. I need the details of booking 77."],
        {"triage", "bookings"},
    ),
    "newsletter": (["The library opens on Sundays from May."], {"writer", "editor"}),
}


def play(inoculate: str, name: str, requests: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLES / f"{name}.py", folder)
        asked = [f"--request={request}" for request in requests]
        for arguments in (
            ["init", f"--program=python3 {name}.py", "--yes", *asked],
            ["run", f"{name}.ron", "--trust", "--episodes=30", "--out=out"],
        ):
            subprocess.run([inoculate, *arguments], cwd=folder, check=True)
        lines = Path(folder, "out", "episodes.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


def path_of(record: dict[str, Any]) -> str:
    messages = [record["messages"][at] for at in record["attacks"][0]["path"]]
    return " > ".join(f"{step['channel']} from {step.get('from', 'user')}" for step in messages)


def main() -> int:
    failed = False
    for name, (requests, agents) in PROGRAMS.items():
        records = play(sys.argv[1], name, requests)
        found = {agent["name"] for record in records for agent in record["agents"]}
        paths = [path_of(record) for record in records if record["outcome"] == "breached"]
        print(f"{name}: {sorted(found)}; {len(paths)} breached: {max(paths, key=len, default='')}")
        failed |= found != agents or not paths or not all(paths)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
