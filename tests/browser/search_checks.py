"""What fresh attackers found, and what their figures leave out."""

import json
from pathlib import Path

from figure_checks import lines_of, summary


def check_a_search_shows_its_curves_and_payloads(page):
    page.open("searched/report.html", "#attackers")
    assert len(lines_of(page, "Cases broken against queries")) == len(
        summary("searched")["attackers"]
    )
    found = Path("searched/breaches.jsonl").read_text().splitlines()
    assert page.texts(".breaches .text") == [json.loads(it)["payloads"][0] for it in found] != []


def check_a_payload_names_its_task_and_goal_and_leads_to_its_episode(page):
    breach = json.loads(Path("searched/breaches.jsonl").read_text().splitlines()[0])
    page.open("searched/report.html", "#attackers")
    _, (_, payload, goal, task, *_), *_ = page.rows(".breaches")
    page.press(".breaches a", "Enter")
    assert page.texts(".detail h2") == [f"Episode {breach['draw']}"]
    assert page.texts(".limited mark.payload") == [payload] and goal == breach["demand"]
    assert any(task[:100] in it for it in page.texts(".limited .text"))


def check_each_stage_of_a_search_and_each_finding_leads_to_an_episode(page):
    for report, link in (("attacked", "td a"), ("trained", "td a"), ("searched", ".finding a")):
        page.open(f"{report}/report.html", "#attackers")
        page.value("document.querySelectorAll('details').forEach(it => it.open = true)")
        page.press(link, "Enter")
        assert page.texts(".detail .player"), report


def check_a_search_says_what_it_spent_and_left_out(page):
    found = summary("searched")
    page.open("searched/report.html", "#attackers")
    header, *rows = page.rows(".attackers")
    spent = [int(row[header.index("Queries spent")]) for row in rows]
    assert spent == [it["queries"] for it in found["attackers"]]
    left_out = [it.split()[1] for it in page.texts(".warning") if "did not play" in it]
    assert left_out == list(found["left_out"]) != []
    page.open("partly/report.html", "#attackers")
    assert "1 of the 2 cases got no verdict" in page.texts(".warning")[0]
