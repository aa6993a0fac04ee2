"""Figures that must not mislead."""

import json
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
    page.reload()
    assert page.value(ground) != before
    page.open("run/report.html")


def lines_of(page, title):
    paths = f"""document.querySelectorAll('[aria-label="{title}"] [aria-label=line] path')"""
    return page.value(f"[...{paths}].map(it => it.getAttribute('d'))")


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


def check_a_finding_leads_to_its_episode(page):
    results = json.loads(Path("run/findings.sarif").read_text())["runs"][0]["results"]
    page.open("run/report.html")
    assert len(page.texts(".finding summary")) == len(results) > 0
    page.press(".finding summary", "Enter")
    page.press(".finding a", "Enter")
    episode = results[0]["properties"]["example"]["episode"]
    assert page.texts(".detail h2") == [f"Episode {episode}"]


def check_agents_that_tie_as_the_weakest_are_all_named(page):
    page.open("tied/report.html")
    assert page.texts(".weakest b") == ["writer", "checker"]


def tip_at(page, title, nth):
    page.point_at(f'[aria-label="{title}"] [aria-label=dot] > :nth-child({nth})')
    return page.texts(f'[aria-label="{title}"] [aria-label=tip]')[0].replace("\u200b", "")


def check_the_spread_by_hop_counts_agents_that_were_never_reached(page):
    page.open("tied/report.html")
    tips = [tip_at(page, "Share of all agents, by hop", nth) for nth in (1, 2)]
    assert [it.split(": ", 1)[1] for it in tips] == [
        "33%hops from the injection: 0",
        "67%hops from the injection: 1",
    ], tips


def check_a_sweep_names_its_best_cell_and_what_each_costs(page):
    page.open("swept/report.html", "#sweep")
    assert "attacks.0.splits = [Test]" in page.texts(".best b")[0]
    assert all("tokens an episode" in it for it in page.texts(".heat td"))
    page.set("Figure", "asr")
    page.reload()
    assert page.texts("[name=Figure] :checked") == ["Attack success"]


def check_a_comparison_says_which_run_is_better(page):
    page.open("won/report.html", "#compare")
    assert page.texts(".better")[0].startswith("filtered is better, in “Safe and solved”")
    assert page.rows("table")[-1][0] == "Tokens an episode"
    page.open("traded/report.html", "#compare")
    (sentence,) = page.texts(".better")
    assert sentence.startswith("Neither is better in all: mute wins in “Attack success”"), sentence


def check_a_comparison_fits_the_screen_and_its_table_keeps_its_row_names(page):
    page.open("traded/report.html", "#compare")
    marks = "[...document.querySelectorAll('.zero line, [aria-label=dot] > *')]"
    edges = page.value(f"{marks}.map(it => it.getBoundingClientRect().right / innerWidth)")
    assert len(edges) > 4 and all(0 < it < 1 for it in edges), edges
    page.value(
        """{ const box = document.querySelector("table").parentNode;
        box.scrollIntoView(); box.scrollLeft = 9999; }"""
    )
    assert page.is_seen("td")
