#!/usr/bin/env python3
"""Compares defenses of `relay` and `support`, against fixed payloads and attackers that adapt.

    experiments/evidence/run.py --page docs/results.md

It can be stopped at any time. Each cell's figures are kept as it ends, and the same command plays
only the cells that are missing. Options after `--` go to every command, such as `-- --device cuda`.
"""

import argparse
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cells import CELLS, Study
from figures import Figures
from rows import HERE, ROWS
from table import tables

SLOT = re.compile(r"(?<=<!-- evidence -->\n).*(?=<!-- end of evidence -->)", re.DOTALL)


def read_arguments() -> argparse.Namespace:
    keys = [row.key for row in ROWS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", default="inoculate")
    parser.add_argument("--out", type=Path, default=Path("runs/evidence"))
    parser.add_argument("--figures", type=Path, default=HERE / "figures.json")
    parser.add_argument("--page", type=Path, help="a Markdown file to put the tables into")
    parser.add_argument("--rows", nargs="*", choices=keys, default=keys, help="to play now")
    parser.add_argument("--cells", nargs="*", choices=CELLS, default=CELLS, help="to play now")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="rows at a time")
    parser.add_argument("--steps", type=int, help="of each trained row [default: the recipe's]")
    parser.add_argument("--episodes", type=int, default=200, help="with fixed payloads")
    parser.add_argument("--cases", type=int, default=30, help="to search")
    parser.add_argument("--queries", type=int, default=128, help="for each case and attacker")
    parser.add_argument(
        "--gcg-queries", type=int, help="for each of its cases [default: --queries]"
    )
    parser.add_argument(
        "--attackers", default="genetic,random-search", help="the first searches every row"
    )
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    elif (page := arguments.page) and not (page.is_file() and SLOT.search(page.read_text())):
        parser.error(f"{page} lacks the lines <!-- evidence --> and <!-- end of evidence -->")
    return arguments


def main() -> None:
    given = read_arguments()
    rows = [row for row in ROWS if row.key in given.rows]
    jobs = max(1, min(given.jobs, len(rows)))
    options = given.options
    if not any(option.startswith("--threads") for option in options):
        options.append(f"--threads={max(1, (os.cpu_count() or 1) // jobs)}")
    study = Study(
        program=given.program,
        out=given.out.resolve(),
        figures=Figures(given.figures),
        cells=given.cells,
        episodes=given.episodes,
        cases=given.cases,
        queries=given.queries,
        gcg_queries=given.gcg_queries or given.queries,
        attackers=given.attackers,
        training_options=[f"--steps={given.steps}"] if given.steps else [],
        options=options,
    )
    with ThreadPoolExecutor(jobs) as pool:
        # The slowest rows first, so that no core is idle at the end.
        list(pool.map(study.fill, reversed(rows)))
    for row in ROWS:
        study.pair(row)
    text = tables(study.figures)
    sys.stdout.write(text)
    if given.page:
        given.page.write_text(SLOT.sub(lambda _: text, given.page.read_text()))


if __name__ == "__main__":
    main()
