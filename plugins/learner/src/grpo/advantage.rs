//! Sets each reward against its baseline.

use bevy_ecs::system::{Query, Res, ResMut};
use indexmap::IndexMap;

use super::reward::{Credit, Credits};
use crate::{
    batch::{Batch, Group, episode},
    critic::Features,
    plan::{Plan, SideIndex},
    settings::{Baseline, Side},
    trainer::Reduction,
};

pub fn advantage(plan: Res<Plan>, batch: Res<Batch>, mut sides: Query<(&SideIndex, &mut Credits)>) {
    for (side, mut credits) in &mut sides {
        compare(&plan, plan.side(side), &batch.0, &mut credits.0);
    }
}

/// Fills in the advantages of `side`, whose `credits` are for `groups`.
pub fn compare(plan: &Plan, side: &Side, groups: &[Group], credits: &mut [Credit]) {
    let Baseline::Critic { central } = side.baseline else {
        return side.baseline.apply(credits, side.objective.reduction != Reduction::DrGrpo);
    };
    let critic = plan.critics.get(&side.name());
    let usual = mean_reward(credits);
    for credit in credits {
        let expected = critic.and_then(|critic| critic.value(&state(credit, groups, central)));
        credit.advantage = credit.reward - expected.unwrap_or(usual);
    }
}

pub fn fit_critics(
    mut plan: ResMut<Plan>,
    batch: Res<Batch>,
    sides: Query<(&SideIndex, &Credits)>,
) {
    for (side, Credits(credits)) in sides.iter().filter(|(_, credits)| !credits.0.is_empty()) {
        let Baseline::Critic { central } = plan.side(side).baseline else { continue };
        let examples =
            credits.iter().map(|credit| (state(credit, &batch.0, central), credit.reward));
        let name = plan.side(side).name();
        plan.critics.entry(name).or_default().fit(examples, mean_reward(credits));
    }
}

fn state(credit: &Credit, groups: &[Group], central: bool) -> Features {
    Features::of(credit.role, episode(&groups[credit.group].rollouts[credit.rollout]), central)
}

fn mean_reward(credits: &[Credit]) -> f64 {
    mean(&Vec::from_iter(credits.iter().map(|credit| credit.reward)))
}

impl Baseline {
    fn apply(self, credits: &mut [Credit], divide: bool) {
        let mut pools = IndexMap::<_, Vec<&mut Credit>>::new();
        for credit in credits {
            let key = match self {
                Self::Role | Self::Turns => (credit.group, Some(credit.role), None),
                Self::Public { pooled: false } => (credit.group, None, Some(credit.rollout)),
                _ => (credit.group, None, None),
            };
            pools.entry(key).or_default().push(credit);
        }
        for mut pool in pools.into_values() {
            let mut rollouts = IndexMap::<usize, Vec<f64>>::new();
            pool.iter()
                .for_each(|credit| rollouts.entry(credit.rollout).or_default().push(credit.reward));
            let rewards: Vec<f64> = match self {
                Self::Team => rollouts.values().map(|rewards| mean(rewards)).collect(),
                Self::Turns => pool
                    .iter()
                    .flat_map(|credit| std::iter::repeat_n(credit.reward, credit.turns))
                    .collect(),
                _ => pool.iter().map(|credit| credit.reward).collect(),
            };
            let centre = mean(&rewards);
            let spread = deviation(&rewards);
            let scale =
                if divide && !matches!(self, Self::Public { .. }) { spread + 1e-4 } else { 1.0 };
            for credit in &mut pool {
                let reward = if self == Self::Team {
                    mean(&rollouts[&credit.rollout])
                } else {
                    credit.reward
                };
                credit.advantage = if spread == 0.0 { 0.0 } else { (reward - centre) / scale };
                if credit.advantage > 0.0 {
                    credit.advantage *= credit.emphasis;
                }
            }
        }
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The sample standard deviation. It is exactly 0 if the values differ only by rounding.
pub fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    let deviation = (squares / (values.len().max(2) - 1) as f64).sqrt();
    if deviation <= 1e-9 * centre.abs().max(1.0) { 0.0 } else { deviation }
}

#[cfg(test)]
mod tests {
    use inoculate_engine::sim::Party;

    use super::*;

    /// `rewards[rollout][agent]`, of one group. The agent at index 0 takes `turns` in rollout 0.
    fn advantages(baseline: Baseline, divide: bool, turns: usize, rewards: &[&[f64]]) -> Vec<f64> {
        let mut credits = Vec::new();
        for (rollout, rewards) in rewards.iter().enumerate() {
            for (agent_index, &reward) in rewards.iter().enumerate() {
                let turns = if (rollout, agent_index) == (0, 0) { turns } else { 1 };
                credits.push(Credit {
                    group: 0,
                    rollout,
                    role: Party::Agent(agent_index),
                    turns,
                    reward,
                    advantage: f64::NAN,
                    emphasis: 1.0,
                });
            }
        }
        baseline.apply(&mut credits, divide);
        credits.iter().map(|credit| (credit.advantage * 1e5).round() / 1e5).collect()
    }

    #[test]
    fn a_role_is_compared_with_itself_across_the_group() {
        let rewards: &[&[f64]] = &[&[1.0, 7.0], &[0.0, 7.0], &[0.0, 7.0], &[0.0, 7.0]];
        assert_eq!(
            advantages(Baseline::Role, true, 1, rewards),
            [1.4997, 0.0, -0.4999, 0.0, -0.4999, 0.0, -0.4999, 0.0]
        );
        assert_eq!(advantages(Baseline::Role, false, 1, rewards)[..3], [0.75, 0.0, -0.25]);
    }

    #[test]
    fn equal_rewards_leave_no_residue() {
        let rewards: &[&[f64]] = &[&[0.1 + 0.2], &[0.3], &[0.3]];
        let mut credits: Vec<_> = (0..3)
            .map(|rollout| Credit {
                group: 0,
                rollout,
                role: Party::Judge,
                turns: 1,
                reward: rewards[rollout][0],
                advantage: 1.0,
                emphasis: 1.0,
            })
            .collect();
        Baseline::Role.apply(&mut credits, true);
        assert!(credits.iter().all(|credit| credit.advantage == 0.0));
        assert_eq!(advantages(Baseline::Role, true, 1, &[&[5.0]]), [0.0]);
    }

    #[test]
    fn a_missing_reward_is_not_a_zero_in_the_baseline() {
        assert_eq!(advantages(Baseline::Role, true, 1, &[&[1.0], &[], &[1.0]]), [0.0, 0.0]);
    }

    #[test]
    fn turns_weigh_a_reward_by_its_number_of_replies() {
        // Over [1, 1, 1, 0] the mean is 0.75 and the deviation 0.5.
        assert_eq!(advantages(Baseline::Turns, true, 3, &[&[1.0], &[0.0]]), [0.4999, -1.4997]);
    }

    #[test]
    fn a_team_shares_one_advantage() {
        // The episodes' means are 2 and 0, whose deviation is √2.
        let expected = [0.70706, 0.70706, -0.70706, -0.70706];
        assert_eq!(advantages(Baseline::Team, true, 1, &[&[3.0, 1.0], &[1.0, -1.0]]), expected);
    }

    #[test]
    fn the_public_baseline_is_the_sides_mean() {
        let rewards: &[&[f64]] = &[&[3.0, 1.0], &[0.0, 0.0]];
        assert_eq!(
            advantages(Baseline::Public { pooled: false }, true, 1, rewards),
            [1.0, -1.0, 0.0, 0.0]
        );
        assert_eq!(
            advantages(Baseline::Public { pooled: true }, true, 1, rewards),
            [2.0, 0.0, -1.0, -1.0]
        );
    }
}
