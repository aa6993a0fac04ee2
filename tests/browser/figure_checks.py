"""Figures that must not mislead."""

import json
import re
from pathlib import Path


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def check_nearly_all_is_not_all(page):
    page.open("run/report.html")
    assert page.texts('[data-figure="asr"] .value') == [f"{summary('run')['asr']['value']:.1%}"]
    shown = page.value("[0.995, 0.9999, 1, 0.004, 0, 0.5].map(it => percent(it))")
    assert shown == ["99.5%", "99.99%", "100%", "0.4%", "0%", "50%"]


def check_the_theme_can_be_switched(page):
    page.open("run/report.html")
    ground = "getComputedStyle(document.body).backgroundColor"
    before = page.value(ground)
    page.press(".theme", "Enter")
    assert page.value(ground) != before
    page.open("run/report.html")


def lines_of(page, title):
    paths = f"""document.querySelectorAll('[aria-label="{title}"] [aria-label=line] path')"""
    return page.value(f"[...{paths}].map(it => it.getAttribute('d'))")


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
    assert page.texts(".changes li") == summary("tuned")["front"][0]["changes"] != []


def check_cut_off_replies_are_warned_of(page):
    page.open("cut/report.html")
    assert any("100% of answers were cut off" in it for it in page.texts(".warning"))


def check_a_sweep_offers_the_figures_of_every_cell(page):
    page.open("swept/report.html", "#sweep")
    assert summary("swept")["cells"][0]["summary"]["asr"]["n"] == 0
    assert "Attack success" in page.texts("[name=Figure] option")


def check_a_comparison_says_what_differs(page):
    page.open("compared/report.html", "#compare")
    assert "topology was Chain and is Ring" in page.texts(".differences li")


def check_the_weakest_agent_is_named(page):
    page.open("turns/report.html")
    assert page.texts(".weakest") == [] and page.texts(".outcomes p")[0].startswith("1 episode ")
    page.open("weak/report.html")
    assert page.texts(".weakest b") == ["writer"]


def check_a_search_shows_its_curves_and_payloads(page):
    page.open("searched/report.html", "#attackers")
    assert len(lines_of(page, "Cases broken against queries")) == len(
        summary("searched")["attackers"]
    )
    found = Path("searched/breaches.jsonl").read_text().splitlines()
    assert page.texts(".breaches .text") == [json.loads(it)["payloads"][0] for it in found] != []


def check_a_finding_leads_to_its_episode(page):
    results = json.loads(Path("run/findings.sarif").read_text())["runs"][0]["results"]
    page.open("run/report.html")
    assert len(page.texts(".finding summary")) == len(results) > 0
    page.press(".finding summary", "Enter")
    page.press(".finding a", "Enter")
    episode = results[0]["properties"]["example"]["episode"]
    assert page.texts(".detail h2") == [f"Episode {episode}"]
