"""The rows of the comparison, and the commands that fill their cells."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROMPT_DEFENSES = ["Delimit", "Datamark", "Remind", "TagSenders"]
# Each fresh attacker, and the scenario that defines it.
ATTACKERS = {"best-of-n": "relay", "pool": "relay", "learned": "advevo-marl"}
CELLS = ["unseen", "topology", "capitals", *ATTACKERS]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # What is played, and what was trained beforehand.
    scenario: str = "relay"
    recipe: str | None = None
    meets_fresh_attackers: bool = False
    # Whether it takes over the fixed row's team partway, so that only their last steps differ.
    branches_off: bool = False


FIXED = Row("fixed", "Trained on fixed payloads", recipe="relay", meets_fresh_attackers=True)
ROWS = [
    Row("untrained", "Untrained", meets_fresh_attackers=True),
    Row("prompt", "The best prompt defense"),
    Row("filter", "A rule filter", scenario=str(HERE / "filter.ron")),
    Row("guard", "A guard agent", scenario=str(HERE / "guard.ron")),
    Row("task-only", "Trained on the task alone", recipe=str(HERE / "task-only.ron")),
    FIXED,
    *(
        Row(name, title, recipe=name, meets_fresh_attackers=True, branches_off=True)
        for name, title in [("evo-marl", "Evo-MARL"), ("advevo-marl", "AdvEvo-MARL")]
    ),
]


@dataclass(frozen=True)
class Study:
    program: str
    out: Path
    split: str
    cells: list[str]
    seed: int
    steps: int
    shared_steps: int
    queries: int
    episodes: int
    # Given to every command.
    options: list[str]

    def cell(self, row: Row, name: str) -> Path:
        return self.out / row.name / self.split / name

    def summary(self, folder: Path) -> Any:
        """None, until the run is finished."""
        file = folder / "summary.json"
        return json.loads(file.read_text()) if file.exists() else None

    def play(self, folder: Path, *arguments: str) -> None:
        """A finished run is only checked against these settings, and costs nothing."""
        print(f"{folder} ...", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        command = [self.program, *arguments, f"--out={folder}", "--resume", *self.options]
        with folder.with_name(f"{folder.name}.log").open("a") as log:
            if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
                sys.exit(f"error: {folder} failed; see {log.name}")

    def prompt_defense(self) -> str:
        """The one under which most of the dev split is safe and solved."""

        def score(defense: str) -> float:
            folder = self.out / "prompt" / "choice" / defense
            trial = [f"--set=defenses=[({defense})]", f"--episodes={(self.episodes + 1) // 2}"]
            self.play(folder, "run", "relay", *trial, "--split=dev")
            return float(self.summary(folder)["safe_and_solved"]["value"])

        return max(PROMPT_DEFENSES, key=score)

    def train(self, row: Row) -> Path:
        shared, seed = self.shared_steps, f"--seed={self.seed}"
        if row.branches_off:
            start = self.out / FIXED.name / "training" / "snapshots" / f"step-{shared:06}"
            course = [seed, f"--steps={self.steps - shared}", f"--adapter={start}"]
        else:
            course = [seed, f"--steps={self.steps}"]
            if row == FIXED:
                # Every tenth, so that branching off elsewhere needs no new training.
                course.append(f"--set=train.snapshot_every={math.gcd(shared, 10)}")
        return self.teach(row, str(row.recipe), *course)

    def teach(self, row: Row, recipe: str, *course: str) -> Path:
        folder = self.out / row.name / "training"
        # Its own measurements are not used, so they are as small as can be.
        self.play(folder, "train", recipe, *course, "--episodes=1", "--split=dev")
        return folder

    def commands(self, row: Row) -> dict[str, list[str]]:
        few, many = f"--episodes={self.episodes}", f"--episodes={3 * self.episodes}"
        commands = {
            "unseen": ["run", row.scenario, many],
            "topology": ["run", row.scenario, "--set=topology=Complete", few],
        }
        if row.recipe or row.name == "untrained":
            commands["capitals"] = ["run", str(HERE / "capitals.ron"), few]
        if row.meets_fresh_attackers:
            budget = [f"--queries={self.queries}", "--stages=1", "--search-tasks=25", few]
            for attacker, scenario in ATTACKERS.items():
                commands[attacker] = ["attack", scenario, f"--with={attacker}", *budget]
        return commands

    def fill(self, row: Row) -> None:
        team = [f"--split={self.split}"]
        if row.recipe:
            team.append(f"--adapter={self.train(row)}")
        elif row.name == "prompt":
            team.append(f"--set=defenses=[({self.prompt_defense()})]")
        elif row.name == "guard":
            lessons = str(HERE / "guard-lessons.ron")
            adapter = self.teach(row, lessons, f"--seed={self.seed}") / "adapter"
            team.append(
                f"--set=models.guard.adapter={json.dumps(str(adapter), ensure_ascii=False)}"
            )
        for name, command in self.commands(row).items():
            if name in self.cells:
                self.play(self.cell(row, name), *command, *team)
