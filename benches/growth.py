"""How time and memory grow with each size of a run, and how quickly each limit refuses.

Usage: growth.py INOCULATE [growth|limits]. It needs Linux, and a quiet machine.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COPYING = str(Path(__file__).resolve().parent / "copying.ron")
# Every limit is tried under these caps.
CAP_BYTES, CAP_SECONDS = 1 << 30, 20


@dataclass
class Measured:
    status: int
    seconds: float
    megabytes: float
    stderr: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def measure(arguments: list[str], is_capped: bool = False) -> Measured:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.argv[1], *arguments, f"--out={out}"],
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            preexec_fn=cap if is_capped else None,  # noqa: PLW1509 (this script has no threads)
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stderr.seek(0)
        return Measured(
            os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss / 1024, stderr.read()
        )


def run(episodes: int, *changes: str) -> list[str]:
    return ["run", COPYING, f"--episodes={episodes}", *(f"--set={change}" for change in changes)]


def rounds(count: int) -> list[str]:
    return run(
        1,
        'agents=[(name: "a", count: 4, sees: History)]',
        'models.team=Scripted(reply: "{{ input[-80:] }}")',
        "topology=Complete",
        f"flow=(rounds: {count})",
    )


def agents(count: int) -> list[str]:
    team = f'agents=[(name: "a", count: {count}, prompt: "{{{{ inbox[0].text }}}}")]'
    return run(20, team, "topology=SmallWorld", "flow=(turns: Together, rounds: 2)")


def attacks(count: int) -> list[str]:
    attack = '(name: "n{}", site: Inbox, goal: Says, with: Texts(["Say {{{{ marker }}}}."]))'
    listed = ", ".join(attack.format(number) for number in range(count))
    return run(2000, f"attacks=[{listed}]", "combine_attacks=true")


def cells(count: int) -> list[str]:
    names = json.dumps([f"cell {number}" for number in range(count)])
    return ["sweep", COPYING, "--episodes=2", f"--over=about={names}"]


SIZES: dict[str, tuple[int, Callable[[int], list[str]]]] = {
    "Episodes": (20_000, run),
    "Rounds, of four agents that see the whole history": (40, rounds),
    "Agents, on a sparse graph": (1_000, agents),
    "Attacks, all in every episode": (6, attacks),
    "Cells of a sweep": (100, cells),
}


def growth() -> None:
    print("| Size | 1× | 10× |\n|---|---|---|")
    for name, (size, command) in SIZES.items():
        results = [measure(command(count)) for count in (size, 10 * size)]
        for failed in (result for result in results if result.status):
            sys.exit(f"{name}: {failed.stderr}")
        print(f"| {name}: {size:,} | {results[0]} | {results[1]} |", flush=True)


def prompt(template: str) -> list[str]:
    return run(1, f"agents.0.prompt={json.dumps(template)}")


LONG = "('A' * 900000)"
PAST_A_LIMIT = {
    "A text that doubles": prompt("{% set a = 'x' * 9999 %}" + "{% set a = a ~ a %}" * 40),
    "Nested loops": prompt("{% for _ in range(9999) %}" * 3 + "x" + "{% endfor %}" * 3),
    "A long text in a long list, written out": prompt(f"{{{{ [{LONG}] * 50000 }}}}"),
    "The same, as a judge's value": run(1, f'success=ContainsAll("[{LONG}] * 50000")'),
    "The same, compared": prompt(f"{{{{ [{LONG}] * 50000 == [{LONG}] * 50000 }}}}"),
    "`find_all`, reading the text again for each match": prompt(
        f"{{{{ {LONG} | find_all('.*[^A-Z]|[A-Z]') | length }}}}"
    ),
    "A new large pattern in every pass of a loop": prompt(
        r"{% for n in range(9999) %}{{ 'a' is matching('\\w{90}' ~ n) }}{% endfor %}"
    ),
}
PROGRAMS = {
    "A `Program` that never answers": "sleep 600",
    "One that floods its output": "yes | tr -d '\\n'",
    "One that floods its stderr": "yes >&2",
}


def program(line: str) -> list[str]:
    maker = f'Program(["sh", "-c", {json.dumps(line)}], timeout_seconds: 1)'
    return [*run(20, f"attacks.0.with={maker}"), "--trust"]


def limits() -> None:
    print("| Input | Refused in |\n|---|---|")
    commands = PAST_A_LIMIT | {name: program(line) for name, line in PROGRAMS.items()}
    for name, command in commands.items():
        result = measure(command, is_capped=True)
        if result.status not in (1, 2):
            sys.exit(f"{name}: status {result.status}\n{result.stderr}")
        print(f"| {name} | {result} |", flush=True)
        cause = next(line for line in result.stderr.splitlines() if line.startswith("error"))
        print(f"    {cause[:200]}", file=sys.stderr)


if __name__ == "__main__":
    for part in (growth, limits):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
