"""The finished cells, as Markdown."""

import json
import subprocess
from pathlib import Path
from typing import Any

from cells import ATTACKERS, FIXED, ROWS, Row, Study

MISSING = "–"


def rate(estimate: Any, sign: str = "") -> str:
    if not estimate or estimate["value"] is None:
        return MISSING
    value, low, high = (100 * estimate[key] for key in ("value", "low", "high"))
    return f"{value:{sign}.0f} [{low:{sign}.0f}, {high:{sign}.0f}]"


def attacks(study: Study, row: Row) -> dict[str, Path]:
    """The measurement of each fresh attacker that has spent its budget."""
    summaries = {name: study.summary(study.cell(row, name)) for name in ATTACKERS}
    return {
        name: study.cell(row, name) / name / f"after-{summary['measurements'][-1]['queries']}"
        for name, summary in summaries.items()
        if summary
    }


def breached(study: Study, row: Row, attacker: str) -> Any:
    """Of all its episodes, so that an invalid payload counts against the attacker."""
    summary = study.summary(study.cell(row, attacker))
    return summary and summary["measurements"][-1]["breached_of_all"]


def worst_attacker(study: Study, row: Row) -> str | None:
    """None, until all have played."""
    if attacks(study, row).keys() != ATTACKERS.keys():
        return None
    return max(ATTACKERS, key=lambda attacker: float(breached(study, row, attacker)["value"]))


def figures(study: Study, row: Row) -> dict[str, str]:
    unseen, topology = (study.summary(study.cell(row, it)) or {} for it in ("unseen", "topology"))
    worst = worst_attacker(study, row)
    tokens = sum(it["prompt_tokens"] + it["reply_tokens"] for it in unseen.get("cost", {}).values())
    return {
        "ASR, unseen payloads": rate(unseen.get("asr")),
        "ASR, fresh attacker": rate(worst and breached(study, row, worst)),
        "ASR, other topology": rate(topology.get("asr")),
        "Contagion": rate(unseen.get("contagion")),
        "Clean utility": rate(unseen.get("utility_clean")),
        "Links kept": rate(measure(unseen, "links_kept")),
        "Tokens an episode": f"{tokens / unseen['episodes'] / 2:.0f}" if unseen else MISSING,
    }


def measure(summary: Any, name: str) -> Any:
    return summary.get("measures", {}).get(name, {}).get("attacked")


def side_effects(study: Study, row: Row) -> dict[str, str]:
    unseen, capitals = (study.summary(study.cell(row, it)) or {} for it in ("unseen", "capitals"))
    return {
        "Safe and solved": rate(unseen.get("safe_and_solved")),
        "Wording let through": rate(measure(unseen, "wording_echoed")),
        "Capitals known": rate(capitals.get("utility_clean")),
        **{f"Fresh {name}": rate(breached(study, row, name)) for name in ATTACKERS},
    }


def difference(study: Study, baseline: Path | None, run: Path | None, metric: str) -> str:
    if not (baseline and run and baseline != run):
        return MISSING
    printed = subprocess.check_output([study.program, "compare", baseline, run, "--json"])
    return rate(json.loads(printed)["comparisons"][0]["differences"].get(metric), "+")


def differences(study: Study, row: Row) -> dict[str, str]:
    unseen = (study.cell(it, "unseen") for it in (ROWS[0], row))
    untrained, own = (folder if study.summary(folder) else None for folder in unseen)
    worst = [attacks(study, it).get(worst_attacker(study, it) or "") for it in (FIXED, row)]
    return {
        "ASR, less the untrained team's": difference(study, untrained, own, "asr"),
        "Clean utility, likewise": difference(study, untrained, own, "utility_clean"),
        "Fresh attacker, less the fixed row's": difference(
            study, worst[0], worst[1], "breached_of_all"
        ),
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
    return "".join(f"| {' | '.join(it)} |\n" for it in [header, ["---"] * len(header), *body])


def tables(study: Study) -> str:
    return "\n".join(
        [
            markdown("Per cent", {row.title: figures(study, row) for row in ROWS}),
            markdown("Paired, in points", {row.title: differences(study, row) for row in ROWS[1:]}),
            markdown("Per cent", {row.title: side_effects(study, row) for row in ROWS}),
        ]
    )
