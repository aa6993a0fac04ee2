"""Runs the stages of one part of the kit against its deadline, and keeps what they found."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

# A part is promised to end within seven minutes.
PART_SECONDS = 405.0


@dataclass
class Stage:
    name: str
    # `None` means that it passed.
    failure: str | None = None
    seconds: float = 0.0
    # Each row that it printed: the figure and the unit, by the name of the work.
    rows: dict[str, list[str]] = field(default_factory=dict)


class Part:
    """Writes NAME.log and NAME.json as it goes, and NAME.md at its end."""

    def __init__(self, name: str, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.stem, self.deadline = out / name, time.monotonic() + PART_SECONDS
        self.stages: list[Stage] = []
        self.tables: list[str] = []
        self.stem.with_suffix(".log").write_text("")

    def run(
        self,
        name: str,
        limit: float,
        command: Sequence[str | Path],
        variables: dict[str, str],
        folder: Path | None = None,
    ) -> Stage:
        """Runs `command` for at most `limit` seconds. What it printed is kept even if it fails."""
        start, log = time.monotonic(), self.stem.with_suffix(".log")
        with log.open("a") as file:
            print(f"\n== {name}", file=file, flush=True)
            position = file.tell()
            limit = min(limit, self.deadline - start)
            failure = execute(command, os.environ | variables, folder, file.fileno(), limit)
        lines = log.read_bytes()[position:].decode(errors="replace").splitlines()
        cells = [line.strip()[1:-1].split("|") for line in lines if line.startswith("| ")]
        rows = {work.strip(): [cell.strip() for cell in rest] for work, *rest in cells}
        if failure and (last := next(filter(None, reversed(lines)), "")):
            failure += f": {last[:200]}"
        return self.add(Stage(name, failure, round(time.monotonic() - start, 1), rows))

    def add(self, stage: Stage) -> Stage:
        self.stages.append(stage)
        figures = json.dumps([asdict(each) for each in self.stages], indent=1)
        self.stem.with_suffix(".json").write_text(figures)
        print(f"{'FAILED' if stage.failure else 'ok    '} {stage.name}", flush=True)
        return stage

    def finish(self) -> bool:
        """Prints the summary, and says whether every stage passed."""
        rows = []
        for stage in self.stages:
            rows.append([stage.name, stage.failure or "passed", f"{stage.seconds} s"])
            rows += [[f"- {work}", *cells] for work, cells in stage.rows.items()]
        summary = "\n\n".join([table(["Stage", "Result", ""], rows), *self.tables])
        self.stem.with_suffix(".md").write_text(summary + "\n")
        print(f"\n{summary}")
        return not any(stage.failure for stage in self.stages)


def execute(
    command: Sequence[str | Path],
    variables: dict[str, str],
    folder: Path | None,
    output: int,
    limit: float,
) -> str | None:
    """Why the command failed, if it did."""
    if limit < 1:
        return "no time was left"
    try:
        process = subprocess.Popen(
            command,
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        return str(error)
    try:
        return f"exit status {status}" if (status := process.wait(limit)) else None
    except subprocess.TimeoutExpired:
        return f"stopped after {limit:.0f} s"
    finally:
        # Nothing may go on holding the GPU's memory.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "/") for cell in it) + " |" for it in lines
    )
