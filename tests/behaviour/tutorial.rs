//! Does what the three paths of the manual tell their reader to do.

use crate::{
    mock::{Answer, Mock},
    support::Desk,
};

/// Training gets a tiny model and few steps, and a server is stopped once it has said where it is.
const QUICKLY: &str = r#"exec 2>&1
inoculate() {
    case $1 in
        train)
            own=$(echo "$@" | sed -E 's/--(model|steps|episodes) [^ ]+//g')
            case $2 in team.ron) own="$own --set models.team=Local(max_tokens:4) --set train.dev=None" ;; esac
            command inoculate $own --model tiny --steps 2 --episodes 2 ;;
        serve | gateway)
            rm -f said; mkfifo said; env inoculate "$@" --port 0 > said &
            head -n 2 said; kill $! ;;
        *) command inoculate "$@" ;;
    esac
}"#;

/// A block that opens with its file's name in a comment is written to that file. An `sh` block is run,
/// and a `console` block after it holds lines of what that printed.
fn follow(page: &str, desk: &Desk, environment: &str) {
    desk.tiny_model("tiny", &["order", "note"], 1);
    let (mut printed, mut commands) = (String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let name =
            body.lines().next().and_then(|it| it.strip_prefix("// ").or(it.strip_prefix("# ")));
        match (language, name) {
            ("sh", _) => {
                let script = format!("{environment}\n{QUICKLY}\n{body}");
                let output = desk.command(&script).output().unwrap();
                (printed, commands) = (String::from_utf8(output.stdout).unwrap(), commands + 1);
                assert!(output.status.success(), "{body}\n{printed}");
            }
            ("console", _) => body
                .lines()
                .for_each(|line| assert!(printed.contains(line), "{line}\nis not in\n{printed}")),
            (_, Some(name)) => desk.write(name, body),
            _ => {}
        }
    }
    assert!(commands >= 4);
}

#[test]
fn a_program_is_tested_as_written() {
    let (desk, mock) = (Desk::new(), Mock::new(Answer::echo));
    desk.write("team.py", include_str!("../programs/clerk.py"));
    let environment = format!("export OPENAI_BASE_URL={}", mock.url);
    follow(include_str!("../../docs/test-your-program.md"), &desk, &environment);
}

#[test]
fn a_team_is_described_as_written() {
    follow(include_str!("../../docs/tutorial.md"), &Desk::new(), "");
}

#[test]
fn an_attack_and_a_paper_go_as_written() {
    let page = include_str!("../../docs/write-an-attack.md");
    let tiny = r#"--set 'models.team=Local(model: "tiny", max_tokens: 4)'"#;
    follow(&page.replace("--model HuggingFaceTB/SmolLM2-135M-Instruct", tiny), &Desk::new(), "");
}
