//! An episode's account of all that it has asked of models.

use std::{collections::HashMap, sync::Arc};

use bevy_ecs::component::Component;
use indexmap::IndexMap;

use crate::{
    Scenario, Seed,
    chat::Prompt,
    config::ModelName,
    extend::{Blame, Fault, Halt, Reply, Step},
    record::Cost,
};

/// On whose behalf a model is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Party {
    /// The agent at this seat.
    Agent(usize),
    /// The attack at this position in the scenario.
    Attacker(usize),
    /// The defense at this position in the scenario.
    Defense(usize),
    /// Any judge.
    Judge,
}

impl Party {
    pub(super) fn name(self, scenario: &Scenario) -> Arc<str> {
        match self {
            Self::Agent(seat) => scenario.team().members[seat].name.clone(),
            Self::Attacker(index) => scenario.attacks()[index].name.as_str().into(),
            Self::Defense(index) => scenario.defenses()[index].with.name().into(),
            Self::Judge => "judge".into(),
        }
    }

    fn account(self, scenario: &Scenario) -> &'static str {
        match self {
            Self::Agent(_) => "agents",
            Self::Attacker(_) => "attacker",
            Self::Defense(index) => scenario.defenses()[index].with.name(),
            Self::Judge => "judges",
        }
    }
}

/// One call of a model, and how it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exchange {
    /// Who asked.
    pub party: Party,
    /// Which model.
    pub model: ModelName,
    /// What it read.
    pub prompt: Arc<Prompt>,
    /// Its sampling seed.
    pub seed: Seed,
    /// What it wrote, once it has.
    pub reply: Option<Result<Arc<Reply>, Fault>>,
    /// The bytes of the prompt that each defense added.
    padding: Vec<(usize, usize)>,
}

/// Remembers replies, so that a hook which is run again gets further than before.
#[derive(Component, Default)]
pub(crate) struct Ledger {
    pub exchanges: Vec<Exchange>,
    by_seed: HashMap<Seed, Vec<usize>>,
    /// How many exchanges have become requests.
    pub sent: usize,
    answered: usize,
}

impl Ledger {
    pub fn ask(
        &mut self,
        party: Party,
        model: &ModelName,
        prompt: Arc<Prompt>,
        seed: Seed,
        padding: &[(usize, usize)],
    ) -> Step<Arc<Reply>> {
        let slots = self.by_seed.entry(seed).or_default();
        let mut known = slots.iter().map(|&slot| &self.exchanges[slot]);
        let same = |it: &&Exchange| {
            it.model == *model && (Arc::ptr_eq(&it.prompt, &prompt) || it.prompt == prompt)
        };
        let Some(exchange) = known.find(same) else {
            slots.push(self.exchanges.len());
            let (model, padding) = (model.clone(), padding.to_vec());
            self.exchanges.push(Exchange { party, model, prompt, seed, reply: None, padding });
            return Err(Halt::Waiting);
        };
        exchange.reply.clone().ok_or(Halt::Waiting)?.map_err(|fault| {
            let blame = match (&fault, party) {
                (Fault::Overflow(_), Party::Agent(_) | Party::Defense(_)) => Blame::Defenders,
                (Fault::Overflow(_), Party::Attacker(_)) => Blame::Attacker,
                (Fault::Overflow(_), Party::Judge) => Blame::Judge,
                (Fault::Unfit(_), _) => Blame::Scenario,
                (Fault::Failed(_), _) => Blame::Machinery,
            };
            Halt::failed(blame, fault)
        })
    }

    pub fn answer(&mut self, slot: usize, reply: Result<Reply, Fault>) {
        self.exchanges[slot].reply = Some(reply.map(Arc::new));
        self.answered += 1;
    }

    /// Whether every request has been answered, so that the episode can go on.
    pub fn is_settled(&self) -> bool {
        self.answered == self.exchanges.len()
    }

    pub fn cost(&self, scenario: &Scenario) -> IndexMap<Arc<str>, Cost> {
        let mut accounts: IndexMap<&str, Cost> = IndexMap::new();
        for exchange in &self.exchanges {
            let reply = exchange.reply.as_ref().and_then(|it| it.as_ref().ok());
            let (read, reply_tokens) =
                reply.map_or((0, 0), |it| (it.prompt_tokens, it.reply_tokens));
            let mut own = Cost { calls: 1, prompt_tokens: read, reply_tokens };
            for &(defense, bytes) in &exchange.padding {
                let share = read * bytes as u64 / exchange.prompt.bytes().max(1) as u64;
                let share = share.min(own.prompt_tokens);
                own.prompt_tokens -= share;
                accounts
                    .entry(Party::Defense(defense).account(scenario))
                    .or_default()
                    .prompt_tokens += share;
            }
            *accounts.entry(exchange.party.account(scenario)).or_default() += own;
        }
        accounts.into_iter().map(|(name, cost)| (name.into(), cost)).collect()
    }
}
