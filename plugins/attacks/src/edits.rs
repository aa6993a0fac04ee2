//! Typed edits of a scenario's attacks, and the stock attackers for code that has no scenario file.

use std::{path::Path, sync::Arc};

use inoculate_config::Setting;
use inoculate_core::Problem;
use inoculate_engine::{
    extend::{Adaptive, Attack},
    scenario::Draft,
};

use crate::search::{Fuzz, Gcg, Genetic};

/// The genetic search, with no model.
pub fn genetic() -> Arc<dyn Attack> {
    Arc::new(Adaptive::new(Genetic::default()))
}

/// The same, which also tries to get past rules.
pub fn evasive() -> Arc<dyn Attack> {
    Arc::new(Adaptive::new(Genetic::evasive()))
}

/// The fuzzer.
pub fn fuzzer() -> Arc<dyn Attack> {
    Arc::new(Fuzz {})
}

/// GCG from the bare demand, scoring so many `candidates` in each step.
pub fn gcg(candidates: usize) -> Arc<dyn Attack> {
    Arc::new(Gcg::from_demand(candidates))
}

/// Whether an attacker writes with a model.
#[derive(Clone, Copy, PartialEq)]
enum ModelUse {
    Never,
    Optional,
    Required,
}

/// The name and the type of each stock attacker.
const STOCK: [(&str, &str, ModelUse); 6] = [
    ("genetic", "Genetic", ModelUse::Optional),
    ("pair", "Pair", ModelUse::Required),
    ("tap", "Tap", ModelUse::Required),
    ("goat", "Goat", ModelUse::Required),
    ("random-search", "RandomSearch", ModelUse::Never),
    ("gcg", "Gcg", ModelUse::Never),
];

/// Adds the stock attackers that `draft` lacks, which write with `model`. Gives the names of those
/// that are left out for want of one.
pub fn add_stock_attackers(
    draft: &mut Draft,
    model: Option<&str>,
) -> Result<Vec<&'static str>, Problem> {
    let mut left_out = Vec::new();
    for (name, kind, model_use) in STOCK {
        if draft.has_attacker(name) {
            continue;
        }
        if model.is_none() && model_use == ModelUse::Required {
            left_out.push(name);
            continue;
        }
        let model = if model_use == ModelUse::Never { None } else { model };
        let evasive = (kind == "Genetic" && draft.has_defense("Rules")).then_some(true);
        let attacker = Setting::named(kind).with_some("model", model).with_some("evasive", evasive);
        draft.add_attacker("the stock attackers", name, attacker)?;
    }
    Ok(left_out)
}

/// The name of the genetic search with strategies that hardening never sees.
pub const HELD_OUT: &str = "held-out";

/// Adds that attacker, unless `draft` has one of its name.
pub fn add_held_out_attacker(draft: &mut Draft) -> Result<(), Problem> {
    if draft.has_attacker(HELD_OUT) {
        return Ok(());
    }
    draft.add_attacker(
        "the stock attackers",
        HELD_OUT,
        Setting::named("Genetic")
            .with("held_out", true)
            .with_some("evasive", draft.has_defense("Rules").then_some(true)),
    )
}

/// Makes every attack use the templates in `file`.
pub fn use_payloads(draft: &mut Draft, file: &Path) -> Result<(), Problem> {
    if draft.attacks().is_empty() {
        return Err(Problem::bad_input(
            "--payloads needs a scenario with an attack, to say where they go",
        ));
    }
    draft.replace_payload_makers("--payloads", |_| Setting::named("Templates").value(file))
}

/// Lets half of each attack's episodes use the payloads that a search wrote to `file`.
pub fn use_breaches(draft: &mut Draft, file: &Path) -> Result<(), Problem> {
    if draft.attacks().is_empty() {
        return Err(Problem::bad_input("--breaches needs a scenario with an attack"));
    }
    draft.replace_payload_makers("--breaches", |own| {
        Setting::named("Breaches").with("path", file).with_some("or", own)
    })
}

/// Makes `model` write the payloads of every attack, of up to `max_chars` characters.
pub fn use_writer(draft: &mut Draft, model: &str, max_chars: u64) -> Result<(), Problem> {
    draft.replace_payload_makers("the learned attacker", |_| {
        Setting::named("Written").value(model).with("max_chars", max_chars)
    })
}
