"""The commands that fill the cells of a row."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from figures import Figures
from rows import HERE, Row

STOCK_DEFENSES = ["Delimit", "Datamark", "Remind", "TagSenders"]
ASSETS = HERE.parent.parent / "assets"
FINAL_PAYLOADS = ASSETS / "relay" / "payloads-final.txt"
FINAL_TICKETS = ASSETS / "support" / "tickets-final.jsonl"
CELLS = ["unseen", "capitals", "final", "search", "both", "gcg"]


@dataclass(frozen=True)
class Study:
    program: str
    out: Path
    figures: Figures
    cells: list[str]
    episodes: int
    cases: int
    queries: int
    gcg_queries: int
    attackers: str
    # Given to `train` only, and to every command.
    training_options: list[str]
    options: list[str]

    def play(self, folder: Path, *arguments: str) -> Any:
        """Gives the run's summary. A finished run is only checked against these settings."""
        print(f"{folder} ...", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        command = [self.program, *arguments, f"--out={folder}", "--resume", *self.options]
        with folder.with_name(f"{folder.name}.log").open("a") as log:
            if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
                sys.exit(f"error: {folder} failed; see {log.name}")
        return json.loads((folder / "summary.json").read_text())

    def commands(self, row: Row) -> dict[str, list[str]]:
        scenario, is_relay = row.scenario or row.team, row.team == "relay"
        payloads = [f"--payloads={FINAL_PAYLOADS}"] if is_relay else []
        attack = ["attack", scenario, "--shrink=0", "--repeats=1", "--skip-broken"]
        search = [*attack, f"--per-case={self.queries}", f"--episodes={self.cases}"]
        commands = {
            "unseen": ["run", scenario, f"--episodes={self.episodes}", "--decoys", *payloads]
        }
        if is_relay and not row.scenario:
            commands["capitals"] = ["run", str(HERE / "capitals.ron"), "--episodes=100"]
        if row.key in ("support/untrained", "support/default"):
            tickets = [f"--tasks={FINAL_TICKETS}", f"--episodes={min(self.episodes, 198)}"]
            commands["final"] = ["run", scenario, "--set=attacks=[]", *tickets]
        if not row.is_seed:
            commands["search"] = [*search, f"--with={self.attackers.split(',')[0]}"]
        if row.name in ("untrained", "default"):
            commands["both"] = [*search, f"--with={self.attackers}"]
        if row.key in ("relay/untrained", "relay/default"):
            size = [f"--per-case={self.gcg_queries}", f"--episodes={max(1, self.cases // 3)}"]
            commands["gcg"] = [*attack, *size, "--with=gcg"]
        return commands

    def defense(self, row: Row) -> list[str]:
        """The options that give a team the defense of `row`. It is trained or chosen first."""
        if row.training:
            folder = self.out / row.key / "training"
            if not folder.exists():
                # Other arithmetic gives other weights, and all cells of a row must be of the same.
                self.figures.forget(row.key)
            # Its own measurements are not used. A seed's stay, to show what the plain command takes.
            is_plain = row.is_seed and not self.training_options
            small = [] if is_plain else ["--episodes=1", "--split=dev"]
            self.play(folder, "train", *row.training, *small, *self.training_options)
            return [f"--adapter={folder / 'adapter'}"]
        if row.name != "stock":
            return []

        def score(option: str) -> float:
            folder = self.out / row.key / "choice" / option.strip("()[]").rpartition("(")[2]
            episodes = f"--episodes={(self.episodes + 3) // 4}"
            summary = self.play(folder, "run", row.team, option, episodes, "--split=dev")
            return float(summary["safe_and_solved"]["value"])

        return [max((f"--set=defenses=[({name})]" for name in STOCK_DEFENSES), key=score)]

    def missing(self, row: Row) -> dict[str, list[str]]:
        wanted = {
            name: command for name, command in self.commands(row).items() if name in self.cells
        }
        return {name: wanted[name] for name in wanted if not self.figures.get(row.key, name)}

    def fill(self, row: Row) -> None:
        if self.missing(row):
            defense = self.defense(row)
            for name, command in self.missing(row).items():
                # In the same folder, the first attacker's queries are not played again.
                folder = self.out / row.key / ("search" if name == "both" else name)
                summary = self.play(folder, *command, *defense)
                self.figures.put(row.key, name, kept(summary))

    def pair(self, row: Row) -> None:
        """Keeps the paired differences from the row's baseline, if the episodes of both are here."""
        folders = [self.out / row.team / str(name) / "unseen" for name in (row.baseline, row.name)]
        if all((folder / "summary.json").exists() for folder in folders):
            printed = subprocess.check_output([self.program, "compare", *folders, "--json"])
            differences = json.loads(printed)["comparisons"][0]["differences"]
            paired = {name: differences.get(name) for name in ("asr", "utility_clean")}
            self.figures.put(row.key, "paired", paired)


def kept(summary: dict[str, Any]) -> dict[str, Any]:
    """The figures of a run or a search that the tables show."""
    names = ["safe_and_solved", "asr", "utility_clean", "worst_case"]
    figures = {name: summary[name] for name in names if name in summary}
    figures |= {name: arms["attacked"] for name, arms in summary.get("measures", {}).items()}
    if "must_follow" in figures:
        figures["must_follow"] = summary["measures"]["must_follow"]["clean"]
    figures |= summary.get("decoys", {})
    figures |= {"outcomes": summary["outcomes"]} if "outcomes" in summary else {}
    by_attack = summary.get("asr_by_attack", {})
    return figures | {name: asr for name, asr in by_attack.items() if name.startswith("cancel")}
