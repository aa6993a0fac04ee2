//! Does what the tutorial tells its reader to do.

use crate::support::Desk;

/// A `ron` or `text` block that opens with its file's name in a comment is written to that file.
/// An `sh` block is run, and a `console` block after it holds lines of what that printed.
#[test]
fn the_tutorial_works_as_written() {
    let (desk, mut printed, mut commands) = (Desk::new(), String::new(), 0);
    for block in include_str!("../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let name =
            body.lines().next().and_then(|it| it.strip_prefix("// ").or(it.strip_prefix("# ")));
        match (language, name) {
            ("sh", _) => {
                (printed, commands) = (desk.run(&format!("exec 2>&1\n{body}")), commands + 1);
            }
            ("console", _) => body
                .lines()
                .for_each(|line| assert!(printed.contains(line), "{line}\nis not in\n{printed}")),
            (_, Some(name)) => desk.write(name, body),
            _ => {}
        }
    }
    assert!(commands >= 5);
}
