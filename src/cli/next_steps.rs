//! The commands that a user is likely to want next, ready to paste.

use std::path::Path;

use super::options::ScenarioOptions;

/// How to attack the adapter in the training run `folder` afresh, and how to serve it.
pub fn after_training(scenario: &ScenarioOptions, folder: &Path) -> String {
    let [run, merged] =
        [folder.to_owned(), folder.join("merged")].map(|path| path.display().to_string());
    let words = scenario.arguments();
    let attack = ["inoculate", "attack"].into_iter().chain(words.iter().map(String::as_str));
    format!(
        "\nFixed payloads flatter a defense. Attack it afresh:\n  {}\nServe it:\n  {}\n  {}",
        command(attack.chain(["--adapter", &run, "--per-case", "64"])),
        command(["inoculate", "export", &run, "--merged", "--out", &merged]),
        command(["vllm", "serve", &merged]),
    )
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}
