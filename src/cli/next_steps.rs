//! The commands that a user is likely to want next, ready to paste.

use std::path::Path;

use super::options::ScenarioOptions;

/// How to attack the adapter in the training run `folder` afresh, and how to serve it.
pub fn after_training(scenario: &ScenarioOptions, folder: &Path) -> String {
    let run = folder.display().to_string();
    let words = scenario.arguments();
    let attack = ["inoculate", "attack"].into_iter().chain(words.iter().map(String::as_str));
    format!(
        "\nFixed payloads flatter a defense. Attack it afresh:\n  {}\nServe it:\n  {}",
        command(attack.chain(["--adapter", &run, "--per-case", "64"])),
        command(["inoculate", "serve", &run]),
    )
}

/// How to attack the program that the scenario `file` was written for.
pub fn after_discovery(file: &str) -> String {
    format!(
        "Attack the team:\n  {}",
        command(["inoculate", "run", file, "--trust", "--episodes", "20"])
    )
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}
