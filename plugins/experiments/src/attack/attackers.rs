//! Finds the attackers that a scenario's attacks offer, from what each says that it can do.

use std::collections::HashSet;

use inoculate_engine::{Problem, Scenario, config::Plug, extend::Search, scenario::Draft};

use crate::{
    progress::{Listener, Progress},
    setup::file_name,
};

/// The name of the attacker whose model is trained.
const LEARNED: &str = "learned";

/// What a scenario needs for each stock attacker. This only explains why one is missing.
const NEEDS: [(&str, &str); 3] = [
    ("best-of-n", "an attack that says `with: Templates(...)` or `with: Evolving(...)`"),
    ("pool", "an attack that says `with: Templates(...)` or `with: Evolving(...)`"),
    (
        LEARNED,
        "an attack that a model writes, such as `with: Written(...)`, and a side that says \
        `plays: Attacker` on a model that no agent uses",
    ),
];

/// One attacker, with nothing learnt yet.
pub struct Attacker {
    pub name: String,
    /// The scenario with only the attack that it comes from.
    pub draft: Draft,
    /// Whether it improves by training its model, and not by feedback.
    pub is_trained: bool,
}

/// The attackers that are `wanted`, or all if none is named.
pub fn choose(
    draft: &Draft,
    training: &Scenario,
    wanted: &[String],
    listener: Listener,
) -> Result<Vec<Attacker>, Problem> {
    let mut attackers = offered(draft, training);
    let names = Vec::from_iter(attackers.iter().map(|attacker| attacker.name.clone()));
    let why_missing = |name: &str| {
        let (_, needs) = NEEDS.iter().find(|(stock, _)| *stock == name)?;
        Some(format!("{name} needs {needs}"))
    };
    if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
        let unknown = || Problem::unknown("attacker", name, &names);
        return Err(why_missing(name).map_or_else(unknown, Problem::bad_input));
    }
    if wanted.is_empty() {
        let missing = NEEDS.iter().filter(|(stock, _)| names.iter().all(|name| name != stock));
        for why in missing.filter_map(|(stock, _)| why_missing(stock)) {
            listener(Progress::Note(format!("Left out: {why}")));
        }
    } else {
        attackers.retain(|attacker| wanted.contains(&attacker.name));
    }
    match attackers.is_empty() {
        true => Err(Problem::bad_input(
            "no attacker can play this scenario: none of its attacks can search or learn",
        )),
        false => Ok(attackers),
    }
}

/// The searches in the order of the attacks, and then the learned attacker. Where several attacks
/// offer one name, the first has it.
fn offered(draft: &Draft, training: &Scenario) -> Vec<Attacker> {
    let can_train = training
        .training_method()
        .and_then(|method| method.attacker_only(training, 1, 1))
        .is_some();
    let (mut all, mut learned) = (Vec::new(), Vec::new());
    for (position, (name, maker)) in training.declared_attacks().enumerate() {
        let (capabilities, alone) = (maker.capabilities(), draft.with_only_attack(position));
        if capabilities.learns.is_some() && can_train {
            learned.push(Attacker { name: LEARNED.into(), draft: alone.clone(), is_trained: true });
        }
        match maker.searches() {
            _ if !capabilities.search => {}
            none if none.is_empty() => {
                all.push(Attacker { name: name.into(), draft: alone, is_trained: false });
            }
            searches => all.extend(searches.into_iter().map(|Search { name, attack, .. }| {
                let draft =
                    alone.with_payload_maker(Plug::new(maker.name(), maker.place(), attack));
                Attacker { name: name.into(), draft, is_trained: false }
            })),
        }
    }
    all.extend(learned);
    // By the name of the folder, which two attackers must not share.
    let mut taken = HashSet::new();
    all.retain(|attacker| taken.insert(file_name(&attacker.name)));
    all
}
