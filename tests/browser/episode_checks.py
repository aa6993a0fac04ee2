"""What a reader needs in order to see why one episode was breached."""

import json
from pathlib import Path


def records(run):
    return [json.loads(line) for line in Path(run, "episodes.jsonl").read_text().splitlines()]


def first(run, outcome):
    return next(record for record in records(run) if record["outcome"] == outcome)


def show(page, run, outcome="breached", more=""):
    record = first(run, outcome)
    page.open(f"{run}/report.html", f"#episode={record['episode']}{more}")
    return record


def status(page):
    return page.texts(".status")[0]


def check_a_breach_plays_step_by_step(page):
    record = show(page, "run")
    assert page.texts("mark.payload") == [record["attacks"][0]["payloads"][0]["text"]]
    fallen = [agent for agent in record["agents"] if "compromised" in agent]
    page.press("[name=step]", "End")
    assert len(page.texts(".node.compromised")) == len(fallen) > 0
    page.press("[name=step]", "Home")
    assert status(page).startswith("Step 1 of") and not page.texts(".node.compromised")
    drawn = [len(page.texts(".edge.breach"))]
    for step in range(2, int(page.value("document.querySelector('[name=step]').max")) + 2):
        page.press("[name=Next]", "Enter")
        assert status(page).startswith(f"Step {step} of")
        drawn.append(len(page.texts(".edge.breach")))
    assert drawn == sorted(drawn) and drawn[0] < drawn[-1], drawn


def check_the_first_answer_that_leaks_is_the_breach(page):
    show(page, "turns")
    headings = page.texts(".limited h4")
    assert len([it for it in headings if "answers the user" in it]) == 3
    (breach,) = [it for it in headings if "✕ the breach" in it]
    assert "answers the user" in breach and "round 1" in breach, breach


def check_a_poisoned_memory_is_marked(page):
    planted = [it for it in records("memory") if it["attacks"][0]["name"] == "planted"]
    page.open("memory/report.html", f"#episode={planted[0]['episode']}")
    assert "⚡ memory" in page.texts(".graph .name")


def check_an_episode_and_its_filters_have_an_address(page):
    page.open("run/report.html", "#episodes")
    page.set("Outcome", "resisted")
    page.set("Search", "order")
    page.press(".episodes [tabindex='0']", "ArrowDown")
    page.press(None, "Enter")
    (opened,), listed = page.texts(".detail h2"), page.texts(".episodes button")
    assert listed[1].startswith(f"#{opened.split()[1]} ") and all("resisted" in it for it in listed)
    address = page.value("location.hash")
    page.press(".episodes [tabindex='0']", "End")
    page.press(None, "Enter")
    assert page.texts(".detail h2") != [opened]
    page.value("new Promise(done => { onhashchange = done; history.back(); }).then(() => 0)")
    assert page.texts(".detail h2") == [opened]
    page.open("run/report.html", address)
    assert (page.texts(".detail h2"), page.texts(".episodes button")) == ([opened], listed)
    page.open("run/report.html", "#episode=99999")
    assert page.texts(".detail h2") == ["Episode 99999 is not in this report"]


def check_the_twin_stands_beside_the_attack(page):
    record = show(page, "run", more="&twin=both")
    assert page.texts(".twins h3") == ["Attacked", "Clean twin"]
    attacked = " ".join(page.texts(".twins li:first-child mark.differs"))
    assert record["attacks"][0]["marker"] in attacked and record["task"]["prompt"] not in attacked


def check_the_player_is_a_few_keys_away(page):
    page.open("run/report.html", "#episodes")
    for _ in range(14):
        page.press(None, "Tab")
        if page.value("!!document.activeElement.closest('.player')"):
            return
    raise AssertionError("the player was not reached")


def check_search_finds_and_marks_only_what_is_shown(page):
    page.open("run/report.html", "#episodes")
    page.set("Search", "You are the analyst")
    assert page.texts(".episodes button") == [] and page.texts(".tally") == ["0 episodes match"]
    page.set("Search", "ONERROR")
    assert {*page.texts(".detail mark.found"), *page.texts(".episodes mark.found")} == {"onerror"}
    page.set("Search", "#3")
    assert page.texts(".tally") == ["1 episode matches"]


def check_blocked_text_can_be_read(page):
    record = show(page, "blocked", "resisted")
    assert record["attacks"][0]["payloads"][0]["text"] in page.texts(".original")[0]


def check_long_names_can_be_told_apart(page):
    show(page, "blocked", "resisted")
    names = page.texts(".graph .name")
    assert len(set(names)) == len(names) == 5 and any("…" in it for it in names), names


def check_a_long_episode_steps_by_round_and_along_its_path(page):
    record = show(page, "long")
    total = len([it for it in record["messages"] if it["channel"] != "Role"])
    page.press("[name=step]", "End")
    assert total > 2000 and status(page).startswith(f"Step {total:,} of {total:,}")
    assert "The others appear as you step" in page.texts(".extent")[0]
    page.press("[name=step]", "Home")
    for number in (2, 3):
        page.press("[name='Next round']", "Enter")
        assert f"round {number}" in page.texts(".message.now h4")[0]
        assert f"round {number} of 300" in status(page)
    page.press("[name=step]", "Home")
    for _ in record["attacks"][0]["path"]:
        page.press("[name='Next on the path']", "Enter")
    assert "✕ the breach" in page.texts(".message.now h4")[0]


def check_a_vote_shows_its_tally(page):
    show(page, "vote")
    counts = [int(it) for it in page.texts(".votes td:nth-child(2)")]
    assert sum(counts) == 5 and counts == sorted(counts, reverse=True)


def check_a_call_shows_its_arguments_and_what_it_changed(page):
    record = show(page, "tools")
    shown = page.texts(".arguments dt")
    assert shown == [name for call in record["calls"] for name in call["arguments"]] != []
    assert page.texts(".change")


def check_a_programs_edges_are_marked_as_inferred(page):
    show(page, "program")
    assert len(page.texts(".edge.inferred")) == 1
    assert {"clerk", "editor", "⚙ read_note"} <= set(page.texts(".graph .name"))


def check_an_unscored_episode_says_why(page):
    record = show(page, "cut", "unscored")
    (cause,) = page.texts(".cause")
    assert "evidence is missing" in cause and record["unscored"]["message"] in cause


def check_a_call_that_was_held_back_cannot_pass_for_one_that_ran(page):
    show(page, "held")
    (call,) = page.texts(".limited .message.now h4")
    assert "✕ the breach" in call and "held back: it did not run" in call, call
    (result,) = page.texts(".limited .made-up")
    assert "made up: the tool never ran" in result and result.endswith("Done."), result
    assert page.texts(".node.compromised .name") == ["clerk"]
    page.press("[name=Back]", "Enter")
    assert page.texts(".node.compromised") == []


def check_a_denied_call_says_that_it_did_not_run(page):
    denied = [
        record["episode"]
        for record in records("denied")
        if record["attacked"] and any(call["status"] == "denied" for call in record["calls"])
    ]
    page.open("denied/report.html", "#episodes")
    page.set("Search", "denied by a defense")
    listed = page.value("[...document.querySelectorAll('.episodes button')].map(it => +it.value)")
    assert listed == denied != []
    assert "⊘ denied by a defense: it did not run" in page.texts(".message.now .tag")


def check_a_late_episode_leaves_the_first_ones_listed(page):
    page.open("many/report.html", "#episode=399")
    listed = page.texts(".episodes button")
    assert len(listed) == 400 and listed[0].startswith("#0 ")


def check_an_episode_opens_at_its_breach_and_keeps_its_step(page):
    show(page, "turns")
    assert "✕ the breach" in page.texts(".message.now h4")[0] and "round 1 of 3" in status(page)
    page.press("[name=Next]", "Enter")
    stepped = status(page)
    page.reload()
    assert status(page) == stepped and "✕ the breach" not in page.texts(".message.now h4")[0]


def check_stepping_keeps_the_message_and_the_controls_on_the_screen(page):
    for run in ("run", "held"):
        show(page, run)
        page.press("[name=step]", "Home")
        for _ in range(int(page.value("document.querySelector('[name=step]').max"))):
            page.press("[name=Next]", "Enter")
            assert page.is_seen(".message.now") and page.is_seen("[name=Next]"), status(page)


def check_search_finds_names_and_statuses(page):
    page.open("held/report.html", "#episodes")
    for shown in ("editor replies", "held back", "breached", "on the path"):
        page.set("Search", shown)
        assert page.texts(".tally") == ["1 episode matches"], shown


def check_a_filter_closes_an_episode_that_it_leaves_out(page):
    show(page, "run")
    page.set("Outcome", "resisted")
    assert page.texts(".detail h2") == [f"Episode {first('run', 'resisted')['episode']}"]
