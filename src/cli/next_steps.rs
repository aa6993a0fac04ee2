//! The commands that a user is likely to want next, ready to paste.

use std::path::{Path, PathBuf};

use inoculate_records::store::Manifest;

use super::{backend::BackendOptions, options::ScenarioOptions};

/// How to attack the adapter in the training run `folder` afresh, and how to serve it.
pub fn after_training(
    scenario: &ScenarioOptions,
    backend: &BackendOptions,
    folder: &Path,
) -> String {
    let run = folder.display().to_string();
    let words = scenario.arguments();
    let backend = backend.arguments().iter().copied();
    let attack = ["inoculate", "attack"].into_iter().chain(words.iter().map(String::as_str));
    format!(
        "\nFixed payloads flatter a defense. Attack it afresh:\n  {}\nServe it:\n  {}",
        command(attack.chain(backend.clone()).chain(["--adapter", &run, "--per-case", "64"])),
        command(["inoculate", "serve", &run].into_iter().chain(backend)),
    )
}

/// How to attack the `tuned` scenario afresh.
pub fn after_tuning(scenario: &ScenarioOptions, tuned: &Path) -> String {
    let file = tuned.display().to_string();
    let attack = ["inoculate", "attack", &file, "--per-case", "64"].into_iter();
    format!(
        "\nThe tuned team is {file}. Fixed payloads flatter a defense, so attack it afresh:\n  {}\nEnforce its defenses:\n  {}",
        command(attack.chain(scenario.needs_trust_in_a_file().then_some("--trust"))),
        gateway(&file, tuned.parent())
    )
}

/// How to test the `rules` that were learnt from these `logs`, and how to enforce them.
pub fn after_rules(rules: &Path, logs: &[PathBuf]) -> String {
    let file = rules.display().to_string();
    format!(
        "Read {file}. Test it by adding `--rules {}` to `run` or `attack`, and enforce it with:\n  {}",
        command([&*file]),
        gateway(&file, logs.iter().map(PathBuf::as_path).filter(|log| log.is_dir()))
    )
}

/// The gateway for `file`, at the provider that one of the `runs` used. No other is guessed, since it would get the user's key.
fn gateway<'a>(file: &str, runs: impl IntoIterator<Item = &'a Path>) -> String {
    let provider = runs.into_iter().find_map(|run| {
        let settings = Manifest::around(run).ok()?.settings().ok()?;
        let models = settings.get("models")?;
        Some(models.get(models.keys().next()?)?.get("base_url")?.text()?.to_owned())
    });
    command([
        "inoculate",
        "gateway",
        file,
        "--base-url",
        provider.as_deref().unwrap_or("PROVIDER_URL"),
    ])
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
