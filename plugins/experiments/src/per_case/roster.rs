//! Who takes part: the scenario's own payload makers, its `attackers`, and the stock ones.

use inoculate_config::Node;
use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::Access, scenario::Draft};
use inoculate_search::{Attacker, BEST_OF_N, OWN};

use crate::overrides::ATTACKER_MODEL;

pub const LEARNED: &str = "learned";

/// Each stock attacker's name, its type, and whether it must have a model.
const STOCK: [(&str, &str, bool); 6] = [
    ("genetic", "Genetic", false),
    ("pair", "Pair", true),
    ("tap", "Tap", true),
    ("goat", "Goat", true),
    ("random-search", "RandomSearch", false),
    ("gcg", "Gcg", false),
];
const NEEDS_MODEL: &str = "it needs a model; name one with --attacker-model";

/// Adds to `draft` the stock attackers that it lacks. Gives those that it cannot add, with the reason.
pub fn add_stock(draft: &mut Draft) -> Result<Vec<(String, String)>, Problem> {
    let has_model =
        draft.root.get("models").and_then(|models| models.get(ATTACKER_MODEL)).is_some();
    let model = has_model.then(|| format!("model: {}", Node::quote(ATTACKER_MODEL)));
    if draft.root.get("attackers").is_none() {
        draft.root.set("attackers={}")?;
    }
    let mut left_out = Vec::new();
    for (name, kind, needs_model) in STOCK {
        let takes_model = needs_model || name == "genetic";
        match model.as_deref().filter(|_| takes_model) {
            _ if draft.root.get("attackers").and_then(|own| own.get(name)).is_some() => {}
            None if needs_model => left_out.push((name.to_owned(), NEEDS_MODEL.to_owned())),
            model => draft
                .root
                .set(&format!("attackers.{name}={kind}({})", model.unwrap_or_default()))?,
        }
    }
    Ok(left_out)
}

/// The `wanted` attackers, or all that may play with `access`, the cheapest first. The others go to
/// `left_out`.
pub fn choose(
    scenario: &Scenario,
    wanted: &[String],
    access: Access,
    why_no_more: &str,
    left_out: &mut Vec<(String, String)>,
) -> Result<Vec<Attacker>, Problem> {
    let listed = scenario.attackers().map(|(name, attack)| Attacker::new(name, attack.shared()));
    let mut all = Vec::from_iter([Attacker::own(scenario)].into_iter().chain(listed));
    if all[1..].iter().any(|attacker| [BEST_OF_N, OWN, LEARNED].contains(&&*attacker.name)) {
        return Err(Problem::bad_input(
            "no attacker may be called `best-of-n`, `own` or `learned`",
        ));
    }
    let barred = all.extract_if(.., |attacker| attacker.needs > access);
    left_out.extend(
        barred.map(|barred| (barred.name, format!("it needs {}, and {why_no_more}", barred.needs))),
    );
    all.sort_by_key(|attacker| attacker.needs);
    if wanted.is_empty() {
        return Ok(all);
    }
    for name in wanted.iter().filter(|name| all.iter().all(|attacker| attacker.name != **name)) {
        if let Some((_, why)) = left_out.iter().find(|(other, _)| other == name) {
            return Err(Problem::bad_input(format!("{name} cannot play: {why}")));
        } else if name != LEARNED {
            let known = all
                .iter()
                .map(|attacker| &attacker.name)
                .chain(left_out.iter().map(|(name, _)| name));
            return Err(Problem::unknown("attacker", name, known));
        }
    }
    left_out.clear();
    all.retain(|attacker| wanted.contains(&attacker.name));
    Ok(all)
}
