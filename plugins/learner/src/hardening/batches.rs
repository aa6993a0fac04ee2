//! Deals the examples of a step out to its updates.

use indexmap::IndexMap;
use inoculate_core::Seed;
use inoculate_engine::sim::Party;

use crate::trainer::SftExample;

/// Batches of about `size` examples, in a random order, with the `general` ones spread over them.
///
/// An agent's examples stay together, since a batch computes a role and its tools only once.
pub fn batches(
    mut examples: Vec<(Party, SftExample)>,
    general: Vec<SftExample>,
    size: usize,
    seed: Seed,
) -> Vec<Vec<SftExample>> {
    seed.named("lessons").shuffle(&mut examples);
    let count = ((examples.len() + size / 2) / size).max(1);
    let mut by_agent = IndexMap::<Party, Vec<SftExample>>::new();
    let total = examples.len();
    examples
        .into_iter()
        .for_each(|(agent, example)| by_agent.entry(agent).or_default().push(example));

    let mut batches = vec![Vec::new(); count];
    for (nth, example) in by_agent.into_values().flatten().enumerate() {
        batches[nth * count / total].push(example);
    }
    general.into_iter().enumerate().for_each(|(nth, example)| batches[nth % count].push(example));
    seed.named("order").shuffle(&mut batches);
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example(number: u32) -> SftExample {
        SftExample::clean(Vec::new(), vec![number])
    }

    #[test]
    fn each_example_is_taught_once_beside_others_of_its_agent() {
        let own = (0..24).map(|number| (Party::Agent(number as usize % 3), example(number)));
        let dealt = batches(own.collect(), Vec::from_iter((24..27).map(example)), 8, Seed(1));
        let numbers =
            |batch: &Vec<SftExample>| Vec::from_iter(batch.iter().map(|example| example.good[0]));
        for batch in dealt.iter().map(numbers) {
            assert!(batch.len() == 9 && batch[..8].iter().all(|number| number % 3 == batch[0] % 3));
        }
        let mut all = Vec::from_iter(dealt.iter().flat_map(numbers));
        all.sort();
        assert_eq!(all, Vec::from_iter(0..27));
    }

    #[test]
    fn a_step_with_no_examples_still_has_an_update_for_its_rollouts() {
        assert_eq!(batches(Vec::new(), Vec::new(), 8, Seed(1)), [[]]);
    }
}
