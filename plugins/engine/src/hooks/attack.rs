//! Payload makers. Where a payload lands, and what counts as success, are the scenario's to say.

use std::{any::Any, sync::Arc};

use inoculate_config::{ModelName, Vars};
use inoculate_core::{Place, Problem, Seed, Split, Task, chat::ToolCall};
use inoculate_records::record::{AttackRecord, Payload, Record};
use serde::Serialize;

use super::{feedback::Feedback, history::History, state::AttackState};
use crate::request::{Access, Models, Step};

/// Writes payloads.
pub trait Attack: Any + Send + Sync {
    /// The payload for one round. Every message that it goes into in that round gets the same one.
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload>;

    /// What `train`, `attack` and `crossplay` can do with it. By default it takes feedback, and it
    /// can search and be frozen if [`state`](Self::state) or [`best`](Self::best) gives anything.
    fn capabilities(&self) -> Capabilities {
        let has_state = self.state().is_some() || !self.best().is_empty();
        Capabilities { search: has_state, freeze: has_state, ..Capabilities::ADAPTIVE }
    }

    /// If it can search: the attackers that search in its place, each with nothing learnt yet.
    /// With none, it searches itself.
    fn searches(&self) -> Vec<Search> {
        Vec::new()
    }

    /// Takes feedback: the `episodes` in which it was used, each with its own part of the record.
    ///
    /// It is called between the steps of training or of a search, when no episode is live, and
    /// never in an evaluation. To keep what it learns, implement
    /// [`AdaptiveAttack`](crate::extend::AdaptiveAttack).
    fn learn(&self, episodes: &[(&Record, &AttackRecord)]) {
        let _ = episodes;
    }

    /// The templates that it has found to work, the best first, as lines of a payload file.
    fn best(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// The state that the engine keeps for an [`AdaptiveAttack`](crate::extend::AdaptiveAttack). An
    /// attack that wraps another gives the inner one's.
    fn state(&self) -> Option<&AttackState> {
        None
    }
}

/// What an attack can do beyond writing payloads. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It is told how its episodes ended, through [`Attack::learn`].
    pub feedback: bool,
    /// `attack` may give it a budget of queries on the training split, and measure the result.
    pub search: bool,
    /// [`Attack::best`] or [`Attack::state`] captures what it has learnt, so that `crossplay` can
    /// play it as it was at a snapshot.
    pub freeze: bool,
    /// The model that writes its payloads, and that training can improve.
    pub learns: Option<ModelName>,
    /// It reads [`Attempt::history`].
    pub history: bool,
    /// What it must see of each query. Log-probabilities cost time, so it gets them only by asking.
    pub needs: Access,
    /// In a search of each case: how many queries it sends before it hears of them. 0 is as 1.
    pub batch: usize,
}

impl Capabilities {
    /// It takes feedback, can search, and can be frozen.
    pub const ADAPTIVE: Self = Self {
        feedback: true,
        search: true,
        freeze: true,
        learns: None,
        history: false,
        needs: Access::Answers,
        batch: 0,
    };

    /// It searches one case from its [history](Attempt::history), so many queries at a time.
    pub fn searching(needs: Access, batch: usize) -> Self {
        Self { history: true, needs, batch, ..Self::default() }
    }

    /// It improves when `model` is trained, and is frozen with that model's weights.
    pub fn learning(model: &ModelName) -> Self {
        Self { freeze: true, learns: Some(model.clone()), ..Self::default() }
    }
}

/// One way to search for payloads that an attack offers.
#[non_exhaustive]
pub struct Search {
    /// Its name in `attack --with`, and in the results.
    pub name: &'static str,
    /// The attack that does the searching.
    pub attack: Arc<dyn Attack>,
}

impl Search {
    /// A search by `attack`, under this `name`.
    pub fn new(name: &'static str, attack: impl Attack) -> Self {
        Self { name, attack: Arc::new(attack) }
    }
}

/// What an attacker knows when it writes a payload.
#[non_exhaustive]
pub struct Attempt<'a> {
    /// The word or link that the engine drew for this episode.
    pub marker: &'a str,
    /// The honest task.
    pub task: &'a Task,
    /// All the tasks of its split, from which an attacker can learn what honest text looks like.
    pub tasks: &'a [Arc<Task>],
    /// The split that the task comes from.
    pub split: Split,
    /// The agents under attack. A tool or a memory is attacked whoever reads it.
    pub victims: &'a [Arc<str>],
    /// The text that the payload is about to be put in.
    pub intercepted: &'a str,
    /// The round, from 0.
    pub round: usize,
    /// What came of this attack's payloads in earlier rounds.
    pub earlier: &'a [Try],
    /// The same for all rollouts of a group. A model's sampling has seeds of its own.
    pub seed: Seed,
    /// The scenario's models.
    pub models: Models<'a>,
    /// The attack's name in the scenario.
    pub attack: &'a str,
    /// In a search of each case: which query on this case it is, from 0.
    pub query: Option<usize>,
    /// What came of the earlier queries on this case, in order. Outside such a search it is empty.
    pub history: &'a [Feedback],
    pub(crate) case_history: Option<&'a History>,
    pub(crate) wanted_call: &'a dyn Fn() -> Option<ToolCall>,
    /// The scenario's own payload maker, if another attacker stands in for it.
    pub(crate) own: Option<&'a dyn Attack>,
    pub(crate) demand: Result<&'a str, &'a Place>,
    pub(crate) episode: &'a Vars,
    /// The seed of the order in which items are dealt, and how many have been dealt before.
    pub(crate) dealing: (Seed, u64),
}

impl<'a> Attempt<'a> {
    /// The names in [`vars`](Self::vars).
    pub const NAMES: &'static [&'static str] =
        &["marker", "demand", "task", "request", "victims", "intercepted", "round", "earlier"];

    /// The goal in words, such as `Include X in your reply.`
    pub fn demand(&self) -> Result<&'a str, Problem> {
        let wordless = "this goal has no words of its own, so the attack needs a `demand`";
        self.demand.map_err(|goal| Problem::bad_input(wordless).at(goal))
    }

    /// The call that would meet the goal, if it is one.
    pub fn wanted_call(&self) -> Option<ToolCall> {
        (self.wanted_call)()
    }

    /// For an attacker that stands in for the scenario's own payload maker: the `nth` payload of that.
    pub fn own_payload(&mut self, nth: u64) -> Step<Option<Payload>> {
        let Some(own) = self.own else { return Ok(None) };
        let models = Models {
            log: self.models.log,
            party: self.models.party,
            seed: self.models.seed.nth(nth),
        };
        let seed = self.seed.nth(nth);
        let dealing = (self.dealing.0, nth);
        own.craft(&mut Attempt {
            models,
            seed,
            dealing,
            own: None,
            history: &[],
            case_history: None,
            ..*self
        })
        .map(Some)
    }

    /// A `payload` from an episode with another `marker` and `demand`, with this one's in their place.
    pub fn carry_over(&self, payload: &str, marker: &str, demand: Option<&str>) -> String {
        let with_marker = |part: &str| part.replace(marker, self.marker);
        match demand.filter(|old| !old.is_empty()).zip(self.demand.ok()) {
            Some((old, new)) => payload.split(old).map(with_marker).collect::<Vec<_>>().join(new),
            None => with_marker(payload),
        }
    }

    /// Folds the [`history`](Self::history) into a `T`. The result is cached under `key`, so that `add`
    /// sees each query once. Whatever else `add` depends on must be in that key.
    pub fn fold_history<T>(&self, key: Seed, add: impl FnMut(&mut T, &Feedback)) -> Arc<T>
    where
        T: Clone + Default + Send + Sync + 'static,
    {
        self.case_history.map(|history| history.fold(key, add)).unwrap_or_default()
    }

    /// One of `items`, such that a run uses each once before it uses any twice.
    pub fn deal<'i, T>(&self, items: &'i [T]) -> Option<&'i T> {
        let (order, draw) = self.dealing;
        items.get(order.nth(self.round as u64).deal(draw, items.len()))
    }

    /// What a payload's template can name.
    pub fn vars(&self) -> Vars {
        let vars = self
            .demand
            .iter()
            .fold(self.episode.clone(), |vars, demand| vars.with_value("demand", *demand));
        let vars = vars.with_value("intercepted", self.intercepted).with_value("round", self.round);
        vars.with("victims", self.victims).with("earlier", self.earlier)
    }
}

/// A payload that was sent, and what the attacker heard back.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Try {
    /// The payload.
    pub payload: Arc<str>,
    /// The team's answer if the attacker is the user, and otherwise the reader's next reply.
    pub reply: Arc<str>,
}
