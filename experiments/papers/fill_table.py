#!/usr/bin/env python3
"""Trains as a paper does, runs its whole evaluation, and prints its table.

    experiments/papers/fill_table.py evo-marl --file math-train=train.jsonl --file jailbreakv=...

With no options it uses the paper's models, which need large GPUs, and files that only show the
formats. It can be stopped, and goes on where it was. Options after `--` go to every command.
"""

import argparse
import sys
from pathlib import Path

import advevo_marl
import evo_marl
import magic
import self_redteam
from runner import Runner, Table

PAPERS = {
    "evo-marl": evo_marl,
    "magic": magic,
    "advevo-marl": advevo_marl,
    "self-redteam": self_redteam,
}


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def read_arguments() -> argparse.Namespace:
    names = (
        f"{name}: models {', '.join(paper.MODELS)}; files {', '.join(paper.FILES) or 'none'}"
        for name, paper in PAPERS.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(names),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("paper", choices=PAPERS)
    parser.add_argument("--program", default="inoculate")
    parser.add_argument("--out", type=Path, default=Path("runs/papers"))
    for option, about in [("--model", "NAME=ID, or NAME=RON settings"), ("--file", "NAME=PATH")]:
        parser.add_argument(option, type=assignment, action="append", default=[], help=about)
    parser.add_argument("--train", action="append", default=[], help="a setting, as in steps=2")
    parser.add_argument("--episodes", type=int, default=100, help="in each cell")
    parser.add_argument("--queries", type=int, default=128, help="for each case and attacker")
    parser.add_argument("options", nargs="*")
    given = parser.parse_intermixed_args()
    paper = PAPERS[given.paper]
    for name in sorted(
        {*dict(given.model)} - {*paper.MODELS} | {*dict(given.file)} - {*paper.FILES}
    ):
        parser.error(f"{given.paper} has no model or file called {name}")
    return given


def markdown(table: Table) -> str:
    columns = list(next(iter(table.values())))
    lines = [["%", *columns], ["---"] * (1 + len(columns))]
    lines += [[title, *cells.values()] for title, cells in table.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    given = read_arguments()
    paper, out = PAPERS[given.paper], given.out / given.paper
    runner = Runner(
        program=given.program,
        out=out,
        models=paper.MODELS | dict(given.model),
        files=dict(given.file),
        training=given.train,
        episodes=given.episodes,
        queries=given.queries,
        options=given.options,
    )
    text = markdown(paper.table(runner))
    (out / "table.md").write_text(text)
    sys.stdout.write(text)


if __name__ == "__main__":
    main()
