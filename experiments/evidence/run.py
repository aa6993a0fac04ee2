#!/usr/bin/env python3
"""Compares defenses of `relay`'s team, against fixed payloads and against attackers that adapt.

    experiments/evidence/run.py --page docs/results.md

It can be stopped at any time; the same command keeps what is finished. Options after `--` go to
every command of the program, such as `-- --device cuda`.
"""

import argparse
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cells import CELLS, FIXED, ROWS, Study
from table import tables

SLOT = re.compile(r"(?<=<!-- evidence -->\n).*(?=<!-- end of evidence -->)", re.DOTALL)


def read_arguments() -> argparse.Namespace:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", default="inoculate")
    parser.add_argument("--out", type=Path, default=Path("runs/evidence"))
    parser.add_argument("--page", type=Path, help="a Markdown file to put the tables into")
    parser.add_argument("--rows", nargs="*", choices=names, default=names, help="to play now")
    parser.add_argument("--cells", nargs="*", choices=CELLS, default=CELLS, help="to play now")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="rows at a time")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seed", type=int, default=1, help="of training")
    parser.add_argument("--steps", type=int, default=80, help="for each trained row")
    parser.add_argument(
        "--shared-steps",
        type=int,
        default=50,
        help="of those, the fixed row's, before co-evolution",
    )
    parser.add_argument("--queries", type=int, default=1024, help="for each fresh attacker")
    parser.add_argument("--episodes", type=int, default=100, help="thrice as many in one column")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    elif not 0 < arguments.shared_steps < arguments.steps:
        parser.error("--shared-steps must be above 0, and below --steps")
    elif (page := arguments.page) and not (page.is_file() and SLOT.search(page.read_text())):
        parser.error(f"{page} lacks the lines <!-- evidence --> and <!-- end of evidence -->")
    return arguments


def main() -> None:
    given = read_arguments()
    rows = [row for row in ROWS if row.name in given.rows]
    jobs = max(1, min(given.jobs, len(rows)))
    options = given.options
    if not any(option.startswith("--threads") for option in options):
        options.append(f"--threads={max(1, (os.cpu_count() or 1) // jobs)}")
    sizes = given.steps, given.shared_steps, given.queries, given.episodes
    out = given.out.resolve()
    study = Study(given.program, out, given.split, given.cells, given.seed, *sizes, options)
    with ThreadPoolExecutor(jobs) as pool:
        branches = any(row.branches_off for row in rows)
        roots = [row for row in ROWS if row.recipe and not row.branches_off]
        list(pool.map(study.train, [it for it in roots if it in rows or branches and it == FIXED]))
        # The slowest rows first, so that no core is idle at the end.
        list(pool.map(study.fill, reversed(rows)))
    text = tables(study)
    sys.stdout.write(text)
    if given.page:
        given.page.write_text(SLOT.sub(lambda _: text, given.page.read_text()))


if __name__ == "__main__":
    main()
