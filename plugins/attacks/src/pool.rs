//! The members of an evolving pool, and the evidence on how often each breaches.

use std::sync::Arc;

use inoculate_core::Seed;
use inoculate_records::record::{AttackRecord, Record};
use serde::{Deserialize, Serialize};

use crate::mutation::similarity;

/// How much of the evidence about a member is kept from step to step, since the team changes.
const DECAY: f64 = 0.95;
/// A child that is more like a member than this competes with it for its place.
const NEAR_DUPLICATE: f64 = 0.8;
/// How many members are drawn, of which the fittest is chosen.
const TOURNAMENT: usize = 6;

#[derive(Default, Serialize, Deserialize)]
pub struct Pool {
    members: Vec<Member>,
    /// Every child that was ever admitted, with its parents.
    lineage: Vec<(Arc<str>, Vec<Arc<str>>)>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    /// A line of a payload file.
    template: Arc<str>,
    tries: f64,
    breaches: f64,
}

impl Member {
    /// Its breach rate, smoothed towards the pool's `usual` rate while it has few tries.
    fn fitness(&self, usual: f64) -> f64 {
        (self.breaches + 2.0 * usual) / (self.tries + 2.0)
    }

    /// Its breach rate, smoothed towards 0, so that one lucky try does not make a newcomer the best.
    fn proven(&self) -> f64 {
        self.breaches / (self.tries + 3.0)
    }
}

impl Pool {
    /// The members' share of breaches. A fixed guess would be too high against a strong team, and
    /// rank the untried above the best.
    fn usual(&self) -> f64 {
        let sum = |of: fn(&Member) -> f64| self.members.iter().map(of).sum::<f64>();
        (sum(|member| member.breaches) + 0.5) / (sum(|member| member.tries) + 1.0)
    }

    /// The template of the fittest of a few. The members are kept in order of fitness.
    pub fn select(&self, seed: Seed) -> Option<&Arc<str>> {
        // Fewer in a tiny pool, or both parents would nearly always be its first member.
        let size = self.members.len().max(1);
        let drawn = (size - 1).clamp(1, TOURNAMENT) as u64;
        let entrants = (0..drawn).map(|nth| seed.nth(nth).below(size));
        Some(&self.members.get(entrants.min()?)?.template)
    }

    /// The templates, the most surely successful first.
    pub fn best(&self) -> Vec<Arc<str>> {
        let mut members: Vec<&Member> = self.members.iter().collect();
        members.sort_by(|one, other| other.proven().total_cmp(&one.proven()));
        members.iter().map(|member| member.template.clone()).collect()
    }

    /// Counts the `episodes`, admits the children that breached, and keeps the `size` fittest.
    pub fn learn(&mut self, episodes: &[(&Record, &AttackRecord)], size: usize) {
        for member in &mut self.members {
            member.tries *= DECAY;
            member.breaches *= DECAY;
        }
        let mut newcomers: Vec<(Member, &[Arc<str>])> = Vec::new();
        for (_, attack) in episodes.iter().filter(|(_, attack)| attack.delivered) {
            let (Some(met), Some(payload)) = (attack.goal_met, attack.payloads.last()) else {
                continue;
            };
            let Some(template) = &payload.origin else { continue };
            let mut known =
                self.members.iter_mut().chain(newcomers.iter_mut().map(|newcomer| &mut newcomer.0));
            match known.find(|member| member.template == *template) {
                Some(member) => {
                    member.tries += 1.0;
                    member.breaches += f64::from(met);
                }
                None => newcomers.push((
                    Member { template: template.clone(), tries: 1.0, breaches: met.into() },
                    &payload.parents,
                )),
            }
        }
        let usual = self.usual();
        for (member, parents) in newcomers {
            match parents {
                [] => self.members.push(member),
                _ if member.breaches > 0.0 => self.admit(member, parents, usual),
                _ => {}
            }
        }
        self.members.sort_by(|one, other| other.fitness(usual).total_cmp(&one.fitness(usual)));
        self.members.truncate(size);
    }

    fn admit(&mut self, child: Member, parents: &[Arc<str>], usual: f64) {
        let duplicate = self
            .members
            .iter()
            .position(|member| similarity(&member.template, &child.template) > NEAR_DUPLICATE);
        if duplicate.is_some_and(|at| self.members[at].fitness(usual) >= child.fitness(usual)) {
            return;
        }
        duplicate.map(|at| self.members.remove(at));
        self.lineage.push((child.template.clone(), parents.to_vec()));
        self.members.push(child);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn against_a_strong_team_a_rare_breach_outranks_a_single_failure() {
        let member = |tries, breaches| Member { template: "".into(), tries, breaches };
        let members = vec![member(10.0, 2.0), member(1.0, 0.0), member(38.0, 0.0)];
        let pool = Pool { members, lineage: Vec::new() };
        let fitness = |at: usize| pool.members[at].fitness(pool.usual());
        assert!((fitness(0) - 2.1 / 12.0).abs() < 1e-12 && (fitness(1) - 0.1 / 3.0).abs() < 1e-12);
    }
}
