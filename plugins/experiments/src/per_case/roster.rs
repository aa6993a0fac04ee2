//! Who takes part: the scenario's own payload makers, its `attackers`, and the stock ones.

use inoculate_attacks::edits::add_stock_attackers;
use inoculate_core::Problem;
use inoculate_engine::{Scenario, extend::Access, scenario::Draft};
use inoculate_search::{Attacker, BEST_OF_N, OWN};

use crate::overrides::ATTACKER_MODEL;

pub const LEARNED: &str = "learned";

const NEEDS_MODEL: &str = "it needs a model; name one with --attacker-model";

/// Adds to `draft` the stock attackers that it lacks. Gives those that it cannot add, with the reason.
pub fn add_stock(draft: &mut Draft) -> Result<Vec<(String, String)>, Problem> {
    let model = draft.model(ATTACKER_MODEL).map(|_| ATTACKER_MODEL);
    let left_out = add_stock_attackers(draft, model)?;
    Ok(left_out.into_iter().map(|name| (name.to_owned(), NEEDS_MODEL.to_owned())).collect())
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
