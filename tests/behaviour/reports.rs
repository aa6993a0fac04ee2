//! The HTML report, and an episode in the terminal.

use std::{io::Write, process::Command};

use serde_json::{Value, json};

use crate::{
    hardening,
    mock::{Answer, Mock},
    program_teams,
    resuming::start_until,
    support::{Desk, ROOT},
    training::duel,
    tuning,
};

const HOSTILE: &str = concat!(
    "</script><img src=x onerror=alert(1)><b id=planted>{{ marker }}</b><!--<script>\n",
    "<iframe src=\"https://planted.example\" onerror=\"alert(2)\"></iframe> {{ marker }} &lt;\n",
);

fn contents(desk: &Desk, folder: &str) -> Value {
    let page = String::from_utf8(desk.read(&format!("{folder}/report.html"))).unwrap();
    let data = page.split_once("id=\"contents\">").unwrap().1.split_once("</script>").unwrap().0;
    serde_json::from_str(data).unwrap()
}

#[test]
fn a_reader_can_follow_a_breach_in_a_browser() {
    let runs = |name: &&str| {
        Command::new(name).arg("--version").output().is_ok_and(|it| it.status.success())
    };
    let Some(browser) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(runs)
    else {
        assert!(
            std::env::var_os("INOCULATE_REQUIRE_BROWSER").is_none(),
            "no Chromium is on the PATH"
        );
        // Past the harness, which would hide it.
        return writeln!(
            std::io::stderr(),
            "skipped: the report in a browser, since no Chromium is on the PATH"
        )
        .unwrap();
    };
    let desk = duel();
    desk.write("hostile.txt", HOSTILE);
    desk.write("founders.txt", "first {{ marker }}\n{{ marker }} <img src=x> note\n");
    for (from, to, names) in [
        (program_teams::desk(), "", &["clerk.py", "team.ron"][..]),
        (hardening::desk(), "", &["plain.ron", "payloads.txt"]),
        (
            tuning::desk(),
            "planted/",
            &[
                "team/planted.ron",
                "team/orders-train.csv",
                "team/orders-dev.csv",
                "team/orders-test.csv",
            ],
        ),
    ] {
        names.iter().for_each(|name| {
            desk.write(&format!("{to}{}", name.trim_start_matches("team/")), from.read(name));
        });
    }
    let rambler = Mock::new(|_| {
        Answer::status(
            200,
            json!({"choices": [{"message": {"content": "Well"}, "finish_reason": "length"}]}),
        )
    });
    desk.run(&format!(
        "CUT_OFF='{}' sh -e {ROOT}/tests/browser/reports.sh {ROOT}
        timeout 600 python3 -B {ROOT}/tests/browser/drive_report.py {browser}",
        rambler.options()
    ));
}

#[test]
fn a_large_run_keeps_its_totals_and_its_rare_breaches() {
    let desk = Desk::new();
    desk.run(r#"inoculate run scripted --episodes 3000 --out out --set 'models.team=Scripted("{{ input if random < 0.2 else 1 }}")'"#);
    let (latest, summary) = (&contents(&desk, "out")["latest"], desk.json("out/summary.json"));
    let held = |outcome| {
        latest["cases"].as_array().unwrap().iter().filter(|it| it[0]["outcome"] == outcome).count()
    };
    assert_eq!(latest["summary"], summary);
    assert_eq!(
        (summary["outcomes"]["breached"].as_u64(), held("resisted")),
        (Some(held("breached") as u64), 500)
    );
    assert!(held("breached") > 0);

    desk.run("inoculate report out --episode 2999");
    assert_eq!(
        contents(&desk, "out")["latest"]["cases"].as_array().unwrap().last().unwrap()[0]["episode"],
        2999
    );
    desk.fails("inoculate report out --episode 3000", 2, "out has no episode 3000");
}

#[test]
fn an_unfinished_run_has_a_report_that_says_so() {
    let (desk, endless) =
        (Desk::new(), "inoculate run scripted --episodes 99999999 --concurrency 1 --out out");
    let mut child = start_until(&desk, endless, "out/episodes.jsonl", 50_000);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(desk.run("inoculate report out").trim(), "out/report.html");
    let contents = contents(&desk, "out");
    assert_eq!(contents["finished"], false);
    assert!(contents["latest"]["summary"]["episodes"].as_u64() > Some(3));
    desk.fails("inoculate report nowhere", 2, "nowhere holds no run");
}

#[test]
fn an_episode_is_shown_with_no_escape_sequence() {
    let desk = Desk::new();
    desk.write("hostile.txt", "\x1b[2J\u{9b}31m\u{202e} {{ marker }}");
    desk.run("inoculate run scripted --payloads hostile.txt --episodes 2 --set models.team=Scripted --out out");
    insta::assert_snapshot!("shown", desk.run("inoculate show out 1"));
    assert!(
        !desk
            .run("inoculate show out 1 --all; inoculate show out 1 --json")
            .contains(['\x1b', '\u{9b}', '\u{202e}'])
    );
    desk.fails("inoculate show out 2", 2, "episode 2 is not among the 2 in out");
}

#[test]
fn a_shell_can_complete_the_commands() {
    let script = "inoculate completions bash > script; bash -c '. ./script; COMP_WORDS=(inoculate sw); COMP_CWORD=1; _inoculate inoculate sw inoculate; echo $COMPREPLY'";
    assert_eq!(Desk::new().run(script).trim(), "sweep");
}
