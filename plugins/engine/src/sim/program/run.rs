//! The state of an episode whose team is a program.

use std::{collections::BTreeMap, sync::Arc};

use bevy_ecs::component::Component;

use super::{
    agents::{Identity, Roster},
    handle::ProgramHandle,
    history::{Entry, History, Written, with_results},
    quotes::{Origin, Quotes, Span},
    reading::{Memory, Outline, Reader},
};
use crate::{
    Scenario,
    chat::{Prompt, Speaker},
    config::Plug,
    hooks::{ProgramRequest, TeamProgram},
    record::{Channel, TeamMessage},
    request::{Reply, Step},
    scenario::Team,
    sim::{
        components::Episode,
        messages::{MessageSender, Route},
    },
};

#[derive(Component)]
pub struct ProgramRun {
    pub(super) handle: ProgramHandle,
    pub(super) roster: Roster,
    /// The prompt that is being made for the open request.
    pub(super) outline: Outline,
    history: History,
    quotes: Quotes,
    /// By seat.
    memories: BTreeMap<usize, Memory>,
    /// The request that waits for its reply.
    open: Arc<ProgramRequest>,
    /// The replies to it that the program is not to see, with their results.
    hidden: Vec<Entry>,
    last_reply: Option<(Arc<Written>, bool)>,
}

impl ProgramRun {
    pub fn new(scenario: &Scenario, program: &Plug<dyn TeamProgram>, episode: &Episode) -> Self {
        let start = scenario.program_start(&episode.task, &episode.canary);
        let mut quotes = Quotes::default();
        quotes.add_request(&episode.task.prompt);
        let (outline, history, memories, open, hidden, last_reply) = Default::default();
        let (handle, roster) =
            (ProgramHandle::new(program.shared(), start), Roster::new(scenario.team()));
        Self { handle, roster, outline, history, quotes, memories, open, hidden, last_reply }
    }

    pub(super) fn request(&self) -> &ProgramRequest {
        &self.open
    }

    /// Takes the program's next `request`. Gives the agent's seat, and how many it has made before.
    pub(super) fn open(&mut self, team: &Team, request: ProgramRequest) -> (usize, usize) {
        if !self.handle.has_replied() {
            self.find_request(&request.prompt);
        }
        let identity = Identity::of(&request.prompt, |text| self.own_words(text));
        let turn = self.roster.take_turn(team, &request, identity);
        self.open = Arc::new(request);
        turn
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

    /// Sends the agent at `seat` what is new in the open request. `is_pulled` says of a tool whether a
    /// rug pull is due.
    pub(super) fn read(
        &mut self,
        seat: usize,
        sender: &mut MessageSender,
        is_pulled: impl Fn(&str) -> bool,
    ) -> Step<()> {
        let mut entries = self.history.restore(&self.open.prompt.turns, seat);
        entries.extend(self.hidden.iter().cloned());
        let (roster, quotes, memory) =
            (&self.roster, &mut self.quotes, self.memories.entry(seat).or_default());
        let mut reader =
            Reader { seat, roster, quotes, memory, sender, outline: Outline::default() };
        self.open
            .prompt
            .tools
            .iter()
            .try_for_each(|tool| reader.read_tool(tool, is_pulled(&tool.name)))?;
        reader.read_turns(&entries)?;
        self.outline = reader.outline;
        self.outline.sources.sort_unstable();
        self.outline.sources.dedup();
        Ok(())
    }

    /// Keeps `written` from the program, so that the model is asked again.
    pub(super) fn hide(&mut self, written: Written) {
        let text = written.content.text.clone();
        self.hidden.extend(with_results(&Arc::new(written), text, std::iter::empty()));
    }

    /// Answers the open request with `written`, which is the model's `reply`.
    pub(super) fn give(&mut self, written: Written, reply: &Reply) {
        let Reply { cut_off, prompt_tokens, reply_tokens, .. } = *reply;
        let given =
            Reply { cut_off, prompt_tokens, reply_tokens, ..Reply::new(written.for_program()) };
        self.handle.reply(std::mem::take(&mut self.open), given);
        self.quotes.add_reply(&written);
        let written = Arc::new(written);
        self.history.add(std::mem::take(&mut self.hidden), written.clone());
        self.last_reply = Some((written, cut_off));
    }

    /// Sends the program's `answer`. It is from the last agent that it quotes, or else that spoke.
    pub(super) fn answer(&self, answer: &str, sender: &mut MessageSender) -> Step<()> {
        let quoted =
            self.quotes.split(answer, &Origin::Context, &[]).into_iter().filter_map(|span| {
                match span {
                    Span::Passage(passage) => match passage.origin {
                        Origin::Agent { seat, sources, .. } => Some((sources[0], seat)),
                        _ => None,
                    },
                    Span::Gap(_) => None,
                }
            });
        let mut sources = BTreeMap::from_iter(quoted);
        let Some((last, is_cut)) = &self.last_reply else { return Ok(()) };
        if sources.is_empty() {
            sources.extend(last.messages().map(|message| (message, last.seat)));
        }
        let from = sources.last_key_value().map_or(last.seat, |(_, &seat)| seat);
        let message = TeamMessage {
            from: Some(self.roster.name(from).clone()),
            cut_off: *is_cut && last.messages().any(|message| sources.contains_key(&message)),
            sources: sources.into_keys().rev().collect(),
            inferred: true,
            ..TeamMessage::new(Channel::Answer, answer)
        };
        sender.dispatch(Route::Answer { from }, message)
    }
}
