//! Finds the attacks that a run plays on too few tasks. A defense may hold on one task and not on the next.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;

use crate::evaluation::Evaluation;

/// An attack must meet all of its tasks, or so many.
pub const ENOUGH_TASKS: usize = 8;

impl Evaluation<'_> {
    /// See [`Summary::tasks_met`](inoculate_records::metrics::Summary::tasks_met). All shards give the same.
    pub fn tasks_met(&self) -> IndexMap<Arc<str>, [usize; 2]> {
        let scenario = self.scenario;
        let mut met = vec![HashSet::new(); scenario.attacks().len()];
        let lacks = |attack: usize, tasks: &HashSet<usize>| {
            tasks.len() < scenario.tasks_for(attack).min(ENOUGH_TASKS)
        };
        if met.is_empty() || !self.jobs.is_empty() {
            return IndexMap::new();
        }
        for case in (0..self.episodes).map(|id| self.case(id)) {
            let drawn = scenario.drawn_attack(&case);
            let task = scenario.drawn_task(&case, drawn);
            let striking =
                if scenario.combines_attacks() { &mut met[..] } else { &mut met[drawn..=drawn] };
            striking.iter_mut().for_each(|tasks| _ = tasks.insert(task));
            if !met.iter().enumerate().any(|(attack, tasks)| lacks(attack, tasks)) {
                break;
            }
        }
        let short = met.iter().enumerate().filter(|(attack, tasks)| lacks(*attack, tasks));
        let entry = |(attack, tasks): (usize, &HashSet<usize>)| {
            (
                scenario.attacks()[attack].name.as_str().into(),
                [tasks.len(), scenario.tasks_for(attack)],
            )
        };
        short.map(entry).collect()
    }
}
