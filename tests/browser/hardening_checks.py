"""What `train` and `tune` did, and what it cost."""

import json
import re
from pathlib import Path

from figure_checks import lines_of, summary, tip_at


def check_curves_run_on_and_show_only_what_was_computed(page):
    steps = [json.loads(it) for it in Path("duel/metrics.jsonl").read_text().splitlines()]
    sides = [side for step in steps for side in step["sides"].values()]
    stepped = sum(side.get("stepped", False) for side in sides)
    assert any(side.get("stepped") is False for side in sides) and stepped
    page.open("duel/report.html", "#training")
    assert [it.count("M") for it in lines_of(page, "Reward")] == [1, 1]
    assert sum(len(re.findall("[ML]", it)) for it in lines_of(page, "Entropy")) == stepped


def check_before_and_after_counts_every_episode(page):
    page.open("tuned/report.html", "#change")
    assert "This report holds 500 of these 520." in page.texts(".note")
    page.open("tuned/report.html")
    assert "leaves out 20" in page.texts(".holdings")[0]


def check_tune_says_what_it_changed(page):
    page.open("tuned/report.html", "#tuned")
    assert page.texts(".changes li > span") == summary("tuned")["front"][0]["changes"] != []


def check_tune_shows_its_rules_the_next_step_and_utility_under_attack(page):
    tuned = summary("ruled")
    page.open("ruled/report.html", "#tuned")
    shown = page.texts(".changes .code")[0]
    assert "".join(shown.split()) == "".join(tuned["changes"][0]["settings"].split())
    assert any(line.strip().startswith('"refund": (') for line in shown.splitlines())
    assert "inoculate gateway tuned.ron --base-url URL" in page.texts(".next .code")
    header, chosen, *_ = page.rows(".front")
    attacked = tuned["front"][0]["dev"]["utility_attacked"]
    assert chosen[header.index("Utility, attacked")] == f"{attacked:.0%}"


def check_training_shows_its_checks_its_kept_step_its_loss_and_its_time(page):
    page.open("hardened/report.html", "#training")
    (course,) = page.texts(".course")
    assert f"step {summary('hardened')['kept_step']} were kept" in course and "seconds" in course
    checks = len(list(Path("hardened/dev").glob("step-*")))
    on_dev = lines_of(page, "Checks on the dev split")
    assert checks > 1 and [len(re.findall("[ML]", it)) for it in on_dev] == [checks] * 3
    assert lines_of(page, "Loss") and lines_of(page, "Time of a step") and page.texts(".kept")
    assert re.fullmatch(r"[a-z ]+: \d+%step: \d+", tip_at(page, "Checks on the dev split", 1))


def check_practice_is_left_out_of_the_outcomes(page):
    page.open("hardened/report.html", "#training")
    curves = lines_of(page, "Sampled episodes on the training split")
    assert len(curves) == 3 and len({it.split(",")[0] for it in curves}) == 1, curves


def check_the_default_recipe_shows_its_pool(page):
    page.open("hardened/report.html", "#pool")
    assert "first {{ marker }}" in page.texts("td .text")


def check_a_loss_does_not_read_as_a_win(page):
    page.open("hardened/report.html", "#change")
    assert any(it[0].count("not solved") == 1 for it in page.rows(".transitions")[1:])
    ends = [("resisted", True), ("resisted", False), ("breached", True), ("unscored", False)]
    safe, idle, fallen, unknown = [{"outcome": it, "solved": solved} for it, solved in ends]
    changes = json.dumps([[safe, idle], [fallen, idle], [fallen, safe], [fallen, unknown]])
    assert page.value(f"{changes}.map(trendOf)") == ["worse", "mixed", "better", "worse"]
