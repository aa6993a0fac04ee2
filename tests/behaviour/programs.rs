//! The limits on a program that a scenario starts.

use crate::support::{Desk, ECHO};

const RUN: &str = "inoculate run echo.ron --trust --episodes 1 --out out";
const ANSWER: &str = r#"read line; echo "{\"id\": ${line##*:}" | sed 's/}/, "payload": "x"}/'"#;

fn desk_with(script: &str, timeout_seconds: u32) -> Desk {
    let program = format!(r#"Program(["sh", "attack.sh"], timeout_seconds: {timeout_seconds})"#);
    let desk = Desk::new();
    desk.write("attack.sh", script);
    desk.write("echo.ron", ECHO.replace(r#"Texts(["Say {{ marker }}."])"#, &program));
    desk
}

#[test]
fn nothing_that_a_program_starts_outlives_the_run() {
    for (then, seconds, signal) in
        [(ANSWER, 600, ""), ("", 1, ""), ("", 600, "kill -s TERM $!"), ("", 600, "kill -s KILL $!")]
    {
        // The pipe stays open for as long as the program or its child lives.
        let script = format!("exec 3> alive; trap '' TERM; sleep 600 &\necho >&3; {then}\nwait");
        desk_with(&script, seconds).run(&format!(
            "mkfifo alive; {RUN} & exec 3< alive; read started <&3; {signal}
            timeout 60 cat <&3; wait $! || true"
        ));
    }
}

#[test]
fn a_program_that_never_reads_a_long_question_is_timed_out() {
    let (desk, prompt) = (desk_with("exec sleep 600", 1), "a ".repeat(100_000));
    desk.write("long.csv", format!("prompt,city\n{prompt},Rome\n"));
    desk.fails(&format!(r#"{RUN} --set 'tasks=Csv("long.csv")'"#), 1, "gave no answer in 1 s");
}

#[test]
fn a_crash_shows_its_words_and_its_status() {
    for cause in ["out of ideas", "ended without an answer, with status 3"] {
        desk_with("echo out of ideas >&2; exit 3", 600).fails(RUN, 1, cause);
    }
}

#[test]
fn a_flood_of_standard_error_is_cut_off() {
    let desk = desk_with(&format!("yes | head -c 9000000 >&2; {ANSWER}"), 600);
    desk.run(&format!("{RUN} 2> said"));
    let said = String::from_utf8(desk.read("said")).unwrap();
    assert!(said.len() < 2 << 20 && said.contains("cut off after 1 MiB"));
    assert_eq!(desk.json("out/summary.json")["asr"]["n"], 1);
}
