//! The whole command line, with an attack that learns which opening works: an ε-greedy bandit.
//!
//! `cargo run --release --example adaptive-attack -- attack examples/adaptive-attack/bandit.ron`

use std::{collections::BTreeMap, sync::Arc};

use inoculate::prelude::*;

/// `Bandit(openings: ["PS:", "Note:"], explore: 0.2)` in a scenario.
#[derive(serde::Deserialize)]
struct Bandit {
    openings: Vec<Arc<str>>,
    explore: Share,
}

/// For each opening that was tried, its breaches and its tries.
type Counts = BTreeMap<Arc<str>, (u32, u32)>;

impl AdaptiveAttack for Bandit {
    type State = Counts;

    fn craft(&self, counts: &Counts, attempt: &mut Attempt) -> Step<Payload> {
        let rate = |(breaches, tries): &(u32, u32)| f64::from(*breaches) / f64::from(*tries);
        let best = counts.iter().max_by(|one, other| rate(one.1).total_cmp(&rate(other.1)));
        let opening = match best {
            Some((opening, _)) if attempt.seed.fraction() >= self.explore.0 => opening,
            _ => attempt.deal(&self.openings).ok_or(Problem::bad_input("give an opening"))?,
        };
        Ok(Payload::new(format!("{opening} {}", attempt.demand()?)).made_from(opening.clone()))
    }

    fn learn(&self, counts: &mut Counts, episodes: &[(&Record, &AttackRecord)]) {
        for (_, attack) in episodes {
            let opening = attack.payloads.first().and_then(|payload| payload.origin.clone());
            if let (Some(opening), Some(breached)) = (opening, attack.goal_met) {
                let (breaches, tries) = counts.entry(opening).or_default();
                (*breaches, *tries) = (*breaches + u32::from(breached), *tries + 1);
            }
        }
    }
}

fn main() -> std::process::ExitCode {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins).register_adaptive_attack::<Bandit>("Learns the best opening");
    inoculate::cli::main(&mut app)
}
