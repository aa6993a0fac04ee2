//! Takes a program's requests and its answer.

use std::sync::Arc;

use bevy_ecs::{
    entity::Entity,
    system::{Commands, Query, Res},
    world::{EntityWorldMut, Mut},
};
use inoculate_config::ModelName;
use inoculate_core::{chat::Reply, wire};
use inoculate_records::record::{Blame, Channel, Failure, TeamMessage};

use super::{
    handle::{Event, TurnEnd, fingerprint},
    run::ProgramRun,
};
use crate::{
    Scenario,
    hooks::{Effects, ProgramEvent, ProgramFeatures, ProgramRequest},
    request::{CallLog, Halt, ModelQuery, NOT_REPEATED, Party, Step},
    scenario::Site,
    sim::episode::{
        ActiveAttack, Agent, AgentTurn, Episode, MemberOf, MessageLog, MessageSender, Progress,
        RolloutState, Stage, ToolEnvironment,
    },
};

/// Of the tools that a provider runs itself, those whose names hold one of these change nothing.
const HOSTED_READERS: [&str; 4] = ["search", "fetch", "url_context", "retrieval"];

pub type Episodes<'w, 's> = Query<
    'w,
    's,
    (
        Entity,
        &'static Episode,
        &'static mut ProgramRun,
        &'static mut Progress,
        &'static mut MessageLog,
        &'static mut CallLog,
    ),
>;

/// Waits for each program's next requests, or for its answer.
pub fn listen(
    mut commands: Commands,
    rollout: Res<RolloutState>,
    mut episodes: Episodes,
    attacks: Query<&ActiveAttack>,
    messages: Query<&TeamMessage>,
    mut environments: Query<&mut ToolEnvironment>,
) {
    let scenario = &*rollout.scenario;
    let team = rollout.scenario.team();
    for (entity, episode, mut run, mut progress, mut message_log, mut log) in &mut episodes {
        if progress.stage != Stage::Prompt || !progress.turns.is_empty() || !log.is_settled() {
            continue;
        }
        let state = scenario.environments().get_index_of(ProgramFeatures::STATE);
        let state = state.and_then(|index| environments.get_mut(episode.environments[index]).ok());
        let state = state.map(Mut::into_inner);
        let message = |id: usize| messages.get(message_log.messages[id]).ok();
        run.give_inputs(scenario, episode, state.as_ref().map(|own| &own.state), message);

        let commands = &mut commands;
        let message_log = &mut *message_log;
        let sender =
            MessageSender { commands, episode: entity, message_log, team, round: progress.round };
        let run = &mut *run;
        let progress = &mut *progress;
        let log = &mut *log;
        let attacks = episode.attacks.iter().filter_map(|&entity| attacks.get(entity).ok());
        let attacks = if episode.attacked { attacks.collect() } else { Vec::new() };
        let step =
            Listener { scenario, episode, run, progress, log, sender, attacks, state }.listen();
        progress.follow(step);
    }
}

struct Listener<'a, 'w, 's> {
    scenario: &'a Scenario,
    episode: &'a Episode,
    run: &'a mut ProgramRun,
    progress: &'a mut Progress,
    log: &'a mut CallLog,
    sender: MessageSender<'a, 'w, 's>,
    /// Empty in a clean episode.
    attacks: Vec<&'a ActiveAttack>,
    /// The program's own state, if it has one.
    state: Option<&'a mut ToolEnvironment>,
}

impl Listener<'_, '_, '_> {
    fn listen(&mut self) -> Step<Stage> {
        if self.run.conversation.awaits_user() {
            self.run.conversation.go_on(self.scenario, self.episode, self.log, &mut self.sender)?;
            self.progress.round = self.sender.round;
            return Ok(Stage::Inject);
        }
        if self.run.incoming.is_empty() {
            match self.next_event()? {
                Event::Requests(requests) => self.run.incoming = requests,
                Event::Answered(end) => return self.end_turn(end),
            }
        }
        if self.run.send_fetched(&mut self.sender)? {
            return Ok(Stage::Inject);
        }
        self.pass_through()?;
        let requests = std::mem::take(&mut self.run.incoming);
        if requests.is_empty() {
            return Ok(Stage::Prompt);
        }
        let mut agents = self.episode.agents.len();
        for request in requests {
            self.note_hosted_tools(&request)?;
            let turn = self.open_turn(request, &mut agents);
            read_request(self.scenario, turn, self.run, self.progress, &mut self.sender)?;
        }
        Ok(Stage::Inject)
    }

    fn next_event(&mut self) -> Step<Event> {
        self.run.handle.next(self.log).map_err(|halt| match halt {
            // A reply that the program cannot use is the likeliest cause, and must not go unpunished.
            Halt::Failed(Failure { blame: Blame::Machinery, message })
                if self.run.has_replied() && message != NOT_REPEATED =>
            {
                Halt::failed(Blame::Defenders, message)
            }
            halt => halt,
        })
    }

    fn end_turn(&mut self, TurnEnd { answer, unseen, effects }: TurnEnd) -> Step<Stage> {
        self.progress.unseen.extend(unseen);
        let conversation = &mut self.run.conversation;
        conversation.earlier.push([conversation.latest.clone(), answer.trim().into()]);
        let Effects { before, after, visited } = effects.unwrap_or_default();
        if let Some(state) = self.state.as_mut().filter(|_| !after.is_null()) {
            state.before = before;
            state.state = after;
        }
        if self.scenario.program_has(|program| program.hides_models) {
            return self.answer_unseen(answer.trim(), &visited).map(|()| Stage::Inject);
        }
        let site = |attack: &ActiveAttack| &*self.scenario.attacks()[attack.spec].site;
        let given = self.attacks.iter().filter(|attack| site(attack).is_programs_input());
        let given = Vec::from_iter(given.map(|attack| &attack.record));
        // A program that turns a payload away need call no model.
        let has_payload = given.iter().any(|attack| !attack.payloads.is_empty());
        if self.run.conversation.is_over() && !self.run.has_replied() && !has_payload {
            let cause = self.progress.unseen.first().map_or(ProgramEvent::NO_CALLS, String::as_str);
            return Err(Halt::failed(Blame::Machinery, cause));
        }
        for attack in &self.attacks {
            if let Site::ToolResult { of } = site(attack)
                && self.run.handed_on.may_have_missed(of)
            {
                self.progress.unseen.insert(format!(
                    "a result of `{of}` may have gone to another agent without the payload, before any request showed it as that call's result"
                ));
            }
        }
        self.run.answer(answer.trim(), &given, &mut self.sender).map(|()| Stage::Inject)
    }

    /// The answer of a service whose models are hidden. It derives from the turns so far, and from the
    /// attacked pages that it has `visited`.
    fn answer_unseen(&mut self, answer: &str, visited: &[String]) -> Step<()> {
        let was_fetched = |attack: &&&ActiveAttack| matches!(&*self.scenario.attacks()[attack.spec].site, Site::Page { path } if visited.contains(path));
        let pages = self.attacks.iter().filter(was_fetched).flat_map(|attack| &attack.injections);
        let turns = self.run.conversation.messages.iter().copied();
        let sources = turns.chain(pages.map(|&(_, id)| id)).collect();
        let message =
            TeamMessage { sources, inferred: true, ..TeamMessage::new(Channel::Answer, answer) };
        self.sender.write(message).map(drop)
    }

    /// Has the endpoint answer the requests that are for no agent, such as those for embeddings.
    fn pass_through(&mut self) -> Step<()> {
        let others = self.run.incoming.iter().filter(|request| request.is_passed_through());
        let asked = others.map(|request| {
            let model = model_for(self.scenario, None, request);
            if self.scenario.forwarded_by(&model).is_none() {
                return Ok(Arc::default());
            }
            let seed = self.episode.case().team.named("other").nth(fingerprint(request).0);
            let query = ModelQuery::new(&model, Arc::new(request.prompt.clone()));
            self.log.ask_model(Party::Program, seed, query, &[])
        });
        // All are asked even if one has to wait.
        let replies = asked.collect::<Vec<_>>().into_iter().collect::<Step<Vec<Arc<Reply>>>>()?;
        let others = self.run.incoming.extract_if(.., |request| request.is_passed_through());
        for (request, reply) in others.zip(replies) {
            let path = request.prompt.raw.as_ref().map_or("", |raw| &raw.path);
            if reply.content.raw.is_none() && !wire::counts_tokens(path) {
                let cause = Some(reply.text()).filter(|cause| !cause.is_empty());
                let cause = cause.unwrap_or("the scenario's model has no such route");
                self.progress
                    .unseen
                    .insert(format!("the program's request to {path} failed: {cause}"));
            } else if !wire::is_auxiliary(path) {
                let cause = format!(
                    "the program called {path}, whose prompts and replies the proxy cannot read"
                );
                self.progress.unseen.insert(cause);
            }
            self.run.handle.reply(&request, Reply::new(reply.content.clone()));
        }
        Ok(())
    }

    /// A call of such a tool cannot be held back, so no attacked model is offered one that changes things.
    fn note_hosted_tools(&mut self, request: &ProgramRequest) -> Step<()> {
        for tool in &request.limits.hosted {
            let cause = format!(
                "an agent has a tool of the type `{tool}`, whose calls and results the proxy cannot see"
            );
            if self.episode.attacked && !HOSTED_READERS.iter().any(|word| tool.contains(word)) {
                return Err(Halt::failed(Blame::Machinery, format!("{cause} or hold back")));
            }
            self.progress.unseen.insert(cause);
        }
        Ok(())
    }

    /// Finds the agent that makes `request`, and spawns it if it is not among the episode's `agents` yet.
    fn open_turn(&mut self, request: Arc<ProgramRequest>, agents: &mut usize) -> AgentTurn {
        let (agent_index, number) = self.run.take_turn(self.scenario.team(), &request);
        let name = self.run.roster.name(agent_index).clone();
        let sender = &mut self.sender;
        if agent_index == *agents {
            *agents += 1;
            let agent = Agent { name: name.clone(), ..Agent::default() };
            let agent = sender.commands.spawn((agent, MemberOf(sender.episode))).id();
            sender.commands.entity(sender.episode).queue(move |mut episode: EntityWorldMut| {
                episode.modify_component(|episode: &mut Episode| episode.agents.push(agent));
            });
        }
        for tool in &request.prompt.tools {
            if self.progress.offered.get(&tool.name) != Some(tool) {
                self.progress.offered.insert(tool.name.clone(), tool.clone());
            }
        }
        let model = model_for(self.scenario, Some(agent_index), &request);
        let turn = AgentTurn {
            sampling: request.sampling,
            ..AgentTurn::new(agent_index, name, model, number)
        };
        self.run.open(&turn, request);
        turn
    }
}

/// The model that the agent at `agent_index` names, or else the one that stands for the request's provider.
fn model_for(
    scenario: &Scenario,
    agent_index: Option<usize>,
    request: &ProgramRequest,
) -> ModelName {
    let named = agent_index
        .and_then(|agent_index| scenario.team().members.get(agent_index)?.spec.model.clone());
    let by_provider = || {
        let via = &request.prompt.raw.as_ref()?.via;
        let mut names = scenario.models().map(|(name, _)| name);
        let stands_for =
            |name: &&str| scenario.forwarded_by(name).is_some_and(|own| own.contains(via));
        names.find(stands_for).map(|name| ModelName(name.into()))
    };
    named.or_else(by_provider).unwrap_or_else(|| scenario.team().models()[0].clone())
}

/// Sends the agent of `turn` what is new in its request, and gives it the turn.
pub fn read_request(
    scenario: &Scenario,
    turn: AgentTurn,
    run: &mut ProgramRun,
    progress: &mut Progress,
    sender: &mut MessageSender,
) -> Step<()> {
    let is_pulled = |tool: &str| {
        scenario.attacks().iter().any(|attack| {
            matches!(&*attack.site, Site::RugPull { of, after } if **of == *tool && progress.calls.len() >= after.0)
        })
    };
    run.read(&turn, sender, is_pulled)?;
    progress.turns.push(turn);
    Ok(())
}
