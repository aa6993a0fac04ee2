//! The state of an episode whose team is a program.

use std::{collections::BTreeMap, sync::Arc};

use bevy_ecs::component::Component;
use inoculate_core::{
    Problem,
    chat::{Prompt, Reply, Speaker},
    wire::{self, PROVIDERS},
};
use inoculate_records::record::{Call, TeamMessage};
use inoculate_rules::{Caller, Sessions};

use super::{
    agents::{Identity, Roster},
    conversation::Conversation,
    handed_on::HandedOn,
    handle::ProgramHandle,
    history::{Entry, History, Written, with_results},
    quotes::{Origin, Quotes, Span},
    reading::{Memory, Outline, Reader},
};
use crate::{
    Scenario,
    hooks::ProgramRequest,
    request::Step,
    scenario::{Site, Team},
    sim::episode::{AgentTurn, Episode, MessageSender, Progress, SharedHistory, TeamState},
};

#[derive(Component)]
pub struct ProgramRun {
    pub(super) handle: ProgramHandle,
    pub(super) roster: Roster,
    pub(super) handed_on: HandedOn,
    /// The requests that have come, and that no agent has been found for yet.
    pub(super) incoming: Vec<Arc<ProgramRequest>>,
    pub(super) conversation: Conversation,
    /// Whether a reply was kept from the program, which ends the episode.
    pub(super) was_stopped: bool,
    history: History,
    pub(super) quotes: Quotes,
    /// By the agent's index.
    memories: BTreeMap<usize, Memory>,
    /// The requests that wait for their replies, by the [`key_of`] their turns.
    open: BTreeMap<(usize, usize), OpenRequest>,
    /// `None` if the scenario has no defenses, which alone ask where a value came from.
    sessions: Option<Sessions>,
    pub(super) last_reply: Option<(Arc<Written>, bool)>,
}

pub(super) struct OpenRequest {
    pub request: Arc<ProgramRequest>,
    /// The prompt that is being made for it.
    pub outline: Outline,
    /// The replies to it that the program is not to see, with their results.
    hidden: Vec<Entry>,
}

/// An agent's index, and the number of its turn.
fn key_of(turn: &AgentTurn) -> (usize, usize) {
    (turn.agent_index, turn.number)
}

impl TeamState for ProgramRun {
    fn plays(scenario: &Scenario) -> bool {
        scenario.program().is_some()
    }

    /// The program tells its agents their roles itself.
    fn introduce(_: &Episode, _: &mut MessageSender) -> Step<Vec<Arc<str>>> {
        Ok(Vec::new())
    }

    fn start(
        scenario: &Scenario,
        episode: &Episode,
        _: &mut Progress,
        sender: &mut MessageSender,
    ) -> Step<Self> {
        let program = scenario.program().ok_or_else(|| Problem::failed("there is no program"))?;
        sender.commands.entity(sender.episode).insert(SharedHistory);
        let start = scenario.program_start(&episode.task, &episode.canary);
        let is_attacked =
            scenario.attacks().iter().any(|attack| matches!(*attack.site, Site::Request));
        Ok(Self {
            handle: ProgramHandle::new(program.shared(), start),
            roster: Roster::new(scenario.team()),
            handed_on: HandedOn::default(),
            incoming: Vec::new(),
            conversation: Conversation::start(scenario, episode, is_attacked, sender)?,
            was_stopped: false,
            history: History::default(),
            quotes: Quotes::default(),
            memories: BTreeMap::new(),
            open: BTreeMap::new(),
            sessions: (!scenario.defenses().is_empty()).then(Sessions::of_episode),
            last_reply: None,
        })
    }
}

impl ProgramRun {
    pub(super) fn has_replied(&self) -> bool {
        self.last_reply.is_some()
    }

    pub(super) fn request_of(&self, turn: &AgentTurn) -> Option<&OpenRequest> {
        self.open.get(&key_of(turn))
    }

    /// The index of the agent that makes `request`, and how many it has made before.
    pub(super) fn take_turn(&mut self, team: &Team, request: &ProgramRequest) -> (usize, usize) {
        if !self.has_replied() {
            self.find_request(&request.prompt);
        }
        let identity = Identity::of(&request.prompt, |text| self.own_words(text));
        self.roster.take_turn(team, request, identity)
    }

    /// Keeps `request` until `turn` has its reply.
    pub(super) fn open(&mut self, turn: &AgentTurn, request: Arc<ProgramRequest>) {
        let open = OpenRequest { request, outline: Outline::default(), hidden: Vec::new() };
        self.open.insert(key_of(turn), open);
    }

    /// If the first prompt does not quote the task, its last turn from the user is taken for the request.
    fn find_request(&mut self, prompt: &Prompt) {
        let is_request =
            |span: &Span| matches!(span, Span::Passage(passage) if passage.origin == Origin::User);
        let mut spans = prompt
            .turns
            .iter()
            .flat_map(|turn| self.quotes.split(&turn.text, &Origin::Context, &[]));
        if !spans.any(|span| is_request(&span)) {
            self.quotes.add_request(prompt.last(Speaker::User));
        }
    }

    fn own_words(&self, text: &str) -> String {
        let own =
            self.quotes.split(text, &Origin::Role, &[]).into_iter().filter_map(|span| match span {
                Span::Passage(passage) if passage.origin == Origin::Role => Some(passage.text),
                _ => None,
            });
        own.collect::<Vec<_>>().join(" ")
    }

    /// Sends the agent of `turn` what is new in its request. `is_pulled` says of a tool whether a rug pull is due.
    pub(super) fn read(
        &mut self,
        turn: &AgentTurn,
        sender: &mut MessageSender,
        is_pulled: impl Fn(&str) -> bool,
    ) -> Step<()> {
        let Some(open) = self.open.get_mut(&key_of(turn)) else { return Ok(()) };
        let agent_index = turn.agent_index;
        let prompt = &open.request.prompt;
        let mut entries = self.history.restore(&prompt.turns, agent_index);
        entries.extend(open.hidden.iter().cloned());
        let mut reader = Reader {
            agent_index,
            roster: &self.roster,
            quotes: &mut self.quotes,
            handed_on: &mut self.handed_on,
            memory: self.memories.entry(agent_index).or_default(),
            sender,
            outline: Outline::default(),
        };
        prompt.tools.iter().try_for_each(|tool| reader.read_tool(tool, is_pulled(&tool.name)))?;
        reader.read_turns(&entries)?;
        open.outline = reader.outline;
        open.outline.sources.sort_unstable();
        open.outline.sources.dedup();
        Ok(())
    }

    /// Ties the request of `turn` to earlier ones, as the gateway would.
    pub(super) fn trace<'m>(
        &mut self,
        turn: &mut AgentTurn,
        message: impl Fn(usize) -> Option<&'m TeamMessage>,
        calls: &[Call],
    ) {
        let Some((sessions, open)) = self.sessions.as_mut().zip(self.open.get(&key_of(turn)))
        else {
            return;
        };
        let prompt = &open.request.prompt;
        // Each provider has a gateway of its own.
        let via = prompt.raw.as_ref().map_or("", |raw| &raw.via);
        let provider = PROVIDERS.iter().find(|own| own.addresses.contains(&via));
        let session = open.request.session.map(|number| number.to_string());
        let caller = Caller {
            key: provider.map_or("", |own| own.name),
            session: session.as_deref(),
            agent: &turn.name,
        };
        let traced =
            sessions.open_in_test(caller, &prompt.turns, &open.outline.sources, message, calls);
        turn.traced = Some(traced.into());
    }

    /// Keeps `written` from the program, so that the model is asked again.
    pub(super) fn hide(&mut self, turn: &AgentTurn, written: Written) {
        let Some(open) = self.open.get_mut(&key_of(turn)) else { return };
        let text = written.content.text.clone();
        open.hidden.extend(with_results(&Arc::new(written), text, None, std::iter::empty()));
    }

    /// Answers the request of the agent of `turn` with `written`, which is the model's `reply`, or with a `refusal`.
    pub(super) fn give(
        &mut self,
        turn: AgentTurn,
        written: Written,
        reply: &Reply,
        refusal: Option<&str>,
    ) {
        let Some(OpenRequest { request, hidden, .. }) = self.open.remove(&key_of(&turn)) else {
            return;
        };
        let mut content = wire::without_calls(
            request.prompt.raw.as_deref(),
            &written.content,
            &written.answered(),
        );
        if let Some(refusal) = refusal {
            content.text = refusal.into();
        }
        let Reply { cut_off, prompt_tokens, reply_tokens, .. } = *reply;
        let flaw = reply.flaw.clone();
        self.handle.reply(
            &request,
            Reply { cut_off, flaw, prompt_tokens, reply_tokens, ..Reply::new(content.clone()) },
        );
        if let Some((sessions, traced)) = self.sessions.as_mut().zip(turn.traced) {
            sessions.close(*traced, &content);
        }
        self.quotes.add_reply(&written);
        self.handed_on.add_calls(&written);
        let written = Arc::new(written);
        self.history.add(hidden, written.clone(), content);
        self.last_reply = Some((written, cut_off));
    }
}
