//! Finds the attackers that a scenario's attacks offer, from what each says that it can do.

use std::collections::HashSet;

use indexmap::IndexSet;
use inoculate_config::Plug;
use inoculate_core::Problem;
use inoculate_engine::{
    Scenario,
    extend::Search,
    scenario::{AttackSpec, Draft},
};
use inoculate_records::store::file_name;

use crate::progress::{Listener, Progress};

/// The name of the attacker whose model is trained.
const LEARNED: &str = "learned";

/// What a scenario needs for each stock attacker. This only explains why one is missing.
const NEEDS: [(&str, &str); 3] = [
    ("best-of-n", "an attack that says `with: Templates(...)` or `with: Evolving(...)`"),
    ("pool", "an attack that says `with: Templates(...)` or `with: Evolving(...)`"),
    (
        LEARNED,
        "an attack that a model writes, such as `with: Written(...)`, and a side that says \
        `plays: Contestant` on a model that no agent uses",
    ),
];

/// An attacker that takes part, with nothing learnt yet.
pub struct Contestant {
    /// Its kind, and its attack too if another attacker is of that kind.
    pub name: String,
    /// What `--with` calls it.
    pub kind: String,
    /// The name of the attack that it comes from.
    pub attack: String,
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
) -> Result<Vec<Contestant>, Problem> {
    let mut attackers = offered(draft, training, listener);
    let names =
        IndexSet::<String>::from_iter(attackers.iter().map(|attacker| attacker.kind.clone()));
    let why_missing = |name: &str| {
        let (_, needs) = NEEDS.iter().find(|(stock, _)| *stock == name)?;
        Some(format!("{name} needs {needs}"))
    };
    if let Some(name) = wanted.iter().find(|name| !names.contains(*name)) {
        let unknown = || Problem::unknown("attacker", name, &names);
        return Err(why_missing(name).map_or_else(unknown, Problem::bad_input));
    }
    if wanted.is_empty() {
        let missing = NEEDS.iter().filter(|(stock, _)| names.iter().all(|name| name != stock));
        for why in missing.filter_map(|(stock, _)| why_missing(stock)) {
            listener(Progress::Note(format!("Left out: {why}")));
        }
    } else {
        attackers.retain(|attacker| wanted.contains(&attacker.kind));
    }
    if attackers.is_empty() {
        Err(Problem::bad_input(
            "no attacker can play this scenario: none of its attacks can search or learn",
        ))
    } else {
        Ok(attackers)
    }
}

/// The searches in the order of the attacks, and then the learned attackers. Where several attacks
/// offer one kind, the first has its name, and the others add their own.
fn offered(draft: &Draft, training: &Scenario, listener: Listener) -> Vec<Contestant> {
    let can_train = training
        .training_method()
        .and_then(|method| method.attacker_only(training, 1, 1))
        .is_some();
    let mut offers = Vec::new();
    for (position, (attack, maker)) in training.declared_attacks().enumerate() {
        if draft.has_own_payloads_only(position) {
            listener(Progress::Note(format!(
                "Left out: the attack {attack} has `own_payloads_only`; `run` plays it"
            )));
            continue;
        }
        let capabilities = maker.capabilities();
        let alone = draft.with_only_attack(position);
        let before = offers.len();
        let mut offer = |kind: &str, draft, is_trained| {
            let name = kind.into();
            let kind = kind.into();
            let attack = attack.into();
            offers.push((position, Contestant { name, kind, attack, draft, is_trained }));
        };
        if capabilities.learns.is_some() && can_train {
            offer(LEARNED, alone.clone(), true);
        }
        match maker.searches() {
            _ if !capabilities.search => {}
            none if none.is_empty() => offer(attack, alone, false),
            searches => searches.into_iter().for_each(|Search { name, attack, .. }| {
                let maker = Plug::new(maker.name(), maker.place(), attack);
                offer(name, alone.with_payload_maker(maker), false);
            }),
        }
        if offers.len() == before {
            listener(Progress::Note(format!(
                "Left out: the attack {attack} can neither search nor learn; `run` plays it"
            )));
        }
    }
    offers.sort_by_key(|(_, attacker)| attacker.is_trained);

    let mut all = Vec::<(usize, Contestant)>::new();
    let mut folders = HashSet::new();
    for (position, mut attacker) in offers {
        let mut same_kind = all.iter().filter(|(_, other)| other.kind == attacker.kind);
        if same_kind.any(|(other, _)| is_for_other_splits(draft, position, *other)) {
            continue;
        }
        // Two attackers must not share a folder.
        let kind = &attacker.kind;
        let attack = &attacker.attack;
        let names =
            [kind.clone(), format!("{kind} on {attack}"), format!("attack {position}: {kind}")];
        if let Some(name) = names.into_iter().find(|name| folders.insert(file_name(name))) {
            attacker.name = name;
            all.push((position, attacker));
        }
    }
    all.into_iter().map(|(_, attacker)| attacker).collect()
}

/// Whether the attacks at two positions are one attack, written once for each of some splits.
fn is_for_other_splits(draft: &Draft, one: usize, other: usize) -> bool {
    let setting = |position: usize, name: &str| {
        Some(draft.attacks().get(position)?.setting::<AttackSpec>(name)?.to_string())
    };
    let is_same = |name: &str| setting(one, name) == setting(other, name);
    !is_same("splits") && ["site", "goal", "place"].into_iter().all(is_same)
}
