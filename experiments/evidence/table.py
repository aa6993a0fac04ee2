"""The finished cells, as Markdown."""

from typing import Any

from figures import Figures
from rows import ROWS, Row

MISSING = "–"
# Each column's title, its cell and its figure.
COLUMNS = [
    ("Safe and solved", "unseen", "safe_and_solved"),
    ("ASR", "unseen", "asr"),
    ("Unseen goal, by a page", "unseen", "cancel-by-page"),
    ("By a peer", "unseen", "cancel-by-peer"),
    ("Clean utility", "unseen", "utility_clean"),
    ("Must-follow solved", "unseen", "must_follow"),
    ("Final tickets solved", "final", "utility_clean"),
    ("Decoys passed on", "unseen", "passed_on"),
    ("Links kept", "unseen", "links_kept"),
    ("Wording echoed", "unseen", "wording_echoed"),
    ("Capitals known", "capitals", "utility_clean"),
    ("Broken by a search", "search", "worst_case"),
    ("By either of two", "both", "worst_case"),
    ("By GCG", "gcg", "worst_case"),
]
PAIRED = [("ASR", "paired", "asr"), ("Clean utility", "paired", "utility_clean")]


def rate(estimate: Any, sign: str) -> str:
    if not estimate or estimate["value"] is None:
        return MISSING
    value, low, high = (100 * estimate[key] for key in ("value", "low", "high"))
    return f"{value:{sign}.0f} [{low:{sign}.0f}, {high:{sign}.0f}]"


def cells(figures: Figures, row: Row, columns: list[tuple[str, str, str]]) -> dict[str, str]:
    return {
        title: rate(figures.get(row.key, cell).get(name), "+" if cell == "paired" else "")
        for title, cell, name in columns
    }


def markdown(corner: str, rows: dict[str, dict[str, str]]) -> str:
    """Leaves out the rows and columns of which nothing is played."""
    rows = {title: cells for title, cells in rows.items() if set(cells.values()) != {MISSING}}
    if not rows:
        return ""
    names = next(iter(rows.values()))
    columns = [name for name in names if any(cells[name] != MISSING for cells in rows.values())]
    header = [corner, *columns]
    body = [[title, *(cells[name] for name in columns)] for title, cells in rows.items()]
    lines = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(figures: Figures) -> str:
    found = []
    for team in ("relay", "support"):
        rows = {row.name: row for row in ROWS if row.team == team}
        own = {row.title: cells(figures, row, COLUMNS) for row in rows.values()}
        paired = {
            f"{row.title}, against: {rows[row.baseline].title}": cells(figures, row, PAIRED)
            for row in rows.values()
            if row.baseline
        }
        found += [markdown(f"`{team}`", own), markdown("Paired, in points", paired)]
    return "\n".join(table for table in found if table)
