"""Runs `inoculate` with the user's models and files in place of a scenario's own."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Each row's cells, by their columns.
Table = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Runner:
    program: str
    out: Path
    models: dict[str, str]
    files: dict[str, str]
    # Settings of `train`, such as `steps=2`.
    training: list[str]
    episodes: int
    queries: int
    options: list[str]

    def using(self, **names: str) -> list[str]:
        """Gives each of a scenario's models the paper's model of that name."""
        chosen = {own: self.models[name] for own, name in names.items()}
        return [
            f"--set=models.{own}={model}" if "(" in model else f"--set=models.{own}.model={model}"
            for own, model in chosen.items()
        ]

    def reading(self, name: str, setting: str = "") -> list[str]:
        """Puts the user's file `name`, if given, in this `setting` or else in place of the tasks."""
        option = f"--set={setting}=" if setting else "--tasks="
        return [option + self.files[name]] if name in self.files else []

    def play(self, cell: str, *arguments: str) -> Any:
        """Gives the summary. A finished run is only checked against these settings."""
        print(f"{cell} ...", file=sys.stderr)
        command = [self.program, *arguments, f"--out={self.out / cell}", "--resume", "--json"]
        done = subprocess.run([*command, *self.options], stdout=subprocess.PIPE, check=False)
        if done.returncode:
            sys.exit(f"error: {cell} failed")
        return json.loads(done.stdout)

    def measure(self, cell: str, *arguments: str) -> Any:
        return self.play(cell, *arguments, f"--episodes={self.episodes}")

    def train(self, row: str, *arguments: str) -> list[str]:
        """Gives the options with which the trained team is played."""
        settings = [f"--set=train.{setting}" for setting in self.training]
        # Its own measurements are not used, so they are small.
        self.play(f"{row}/training", "train", *arguments, *settings, "--episodes=2")
        return [f"--adapter={self.out / row / 'training'}"]


def rate(estimate: Any) -> str:
    if not estimate or estimate["value"] is None:
        return "no verdict"
    value, low, high = (100 * estimate[key] for key in ("value", "low", "high"))
    return f"{value:.1f} [{low:.0f}, {high:.0f}]"
