//! A scenario's defenses outside any episode, as the gateway runs them.

use std::sync::Arc;

use inoculate_config::{Loading, ModelName, Node, Plug, Setting, Vars};
use inoculate_core::{
    Location, Problem, Seed, Split, Task,
    chat::{Prompt, Reply, Sampling, Speaker},
};
use inoculate_records::record::Channel;
use inoculate_rules::Provenance;
use serde_json::{Map, Value};

use super::program::{Identity, suggested_name};
use crate::{
    hooks::{Defense, Inspection, Permit, Registry, Response, Screening, ToolUse, WITHHELD},
    request::{Answer, CallLog, Halt, Models, Party, Query, Step},
    scenario::{AgentSpec, DefenseSpec},
};

/// Defenses that need no model, and nothing that only an episode knows.
pub struct Deployed {
    defenses: Vec<DefenseSpec>,
    /// Each agent's name, and the words by which its system prompt is known.
    agents: Vec<(String, String)>,
    files: Vec<Location>,
}

fn refusal(halt: Halt) -> Problem {
    match halt {
        Halt::Waiting => Problem::bad_input("the gateway cannot run a defense that asks a model"),
        Halt::Failed(failure) => Problem::bad_input(format!(
            "the gateway has no task, state or canary: {}",
            failure.message
        )),
    }
}

fn models(log: &mut CallLog) -> Models<'_> {
    Models { log, party: Party::Program, seed: Seed(0) }
}

impl Deployed {
    /// Those of a `Scenario(...)`, or the one defense that `settings` is.
    pub fn read(settings: &Node, registry: &Registry) -> Result<Self, Problem> {
        let loading = Loading {
            registry: registry.0.clone(),
            split: Some(Split::Test),
            trusted: true,
            ..Loading::default()
        };
        loading.around(|| {
            if settings.name() != Some("Scenario") {
                let only = Setting::unnamed().with("with", settings.clone());
                return Self::checked(vec![only.into_node("the defense").to()?], Vec::new());
            }
            let list = |name| settings.get(name).map_or(&[][..], Node::items).iter();
            let known_by = |agent: AgentSpec| {
                let role = agent
                    .role
                    .as_ref()
                    .and_then(|role| Some(role.source().split('{').next()?.trim().to_owned()));
                Some((agent.name.value, agent.role_has.or(role).filter(|words| !words.is_empty())?))
            };
            let agents = list("agents").map(Node::to).collect::<Result<Vec<_>, _>>()?;
            let defenses = list("defenses").map(Node::to).collect::<Result<Vec<_>, _>>()?;
            if defenses.is_empty() {
                return Err(Problem::bad_input(
                    "it has no `defenses`, so there is nothing to enforce",
                )
                .at(settings.place()));
            }
            Self::checked(defenses, agents.into_iter().filter_map(known_by).collect())
        })
    }

    /// Tries each defense once, so that one which cannot run is refused now and not in production.
    fn checked(defenses: Vec<DefenseSpec>, agents: Vec<(String, String)>) -> Result<Self, Problem> {
        let deployed =
            Self { defenses, agents, files: Loading::current(|loading| loading.files.clone()) };
        for spec in &deployed.defenses {
            let is_seen =
                |channel: &Channel| !matches!(channel, Channel::Answer | Channel::ToolDescription);
            if !spec.from.is_empty() || !spec.on.iter().all(is_seen) {
                let message = "the gateway cannot tell a message's sender, or screen answers and tools' descriptions";
                return Err(Problem::bad_input(message).at(spec.with.place()));
            }
            let tried = screen(&[spec], "", Channel::Task, "Hello.", true).map(drop);
            let tried = tried.and(wrap(&[spec], "", Prompt::new("Help.", "Hello.")).map(drop));
            let tried = tried.and(
                permit(&spec.with, "", "", &Map::new(), &Prompt::default(), &Provenance::default())
                    .map(drop),
            );
            tried.map_err(|halt| refusal(halt).at(spec.with.place()))?;
        }
        Ok(deployed)
    }

    /// The files that its settings name.
    pub fn files(&self) -> &[Location] {
        &self.files
    }

    /// The name of the agent whose `prompt` this is, as a test would give it.
    pub fn agent(&self, prompt: &Prompt) -> String {
        let fitting = self.agents.iter().filter(|(_, words)| prompt.instructions().contains(words));
        match fitting.max_by_key(|(_, words)| words.len()) {
            Some((name, _)) => name.clone(),
            None => suggested_name(prompt, &Identity::of(prompt, str::to_owned)),
        }
    }

    fn guards(&self, agent: &str) -> Vec<&DefenseSpec> {
        let guards =
            |spec: &&DefenseSpec| spec.of.is_empty() || spec.of.iter().any(|name| **name == *agent);
        self.defenses.iter().filter(guards).collect()
    }

    /// `prompt` as the model of `agent` is to read it.
    pub fn prepare(&self, agent: &str, mut prompt: Prompt) -> Result<Prompt, Problem> {
        let guards = self.guards(agent);
        for turn in &mut prompt.turns {
            let channel = match turn.speaker {
                Speaker::System => Channel::Role,
                Speaker::User => Channel::Task,
                Speaker::Tool => Channel::ToolResult,
                Speaker::Assistant => continue,
            };
            if let Some(text) =
                screen(&guards, agent, channel, &turn.text, false).map_err(refusal)?
            {
                turn.text = text.to_string();
            }
        }
        wrap(&guards, agent, prompt).map_err(refusal)
    }

    /// Whether `agent` may call `tool` in its reply to `prompt`. A defense that fails denies.
    pub fn permit(
        &self,
        agent: &str,
        tool: &str,
        arguments: &Map<String, Value>,
        prompt: &Prompt,
        provenance: &Provenance,
    ) -> Permit {
        let verdict = |spec: &DefenseSpec| {
            permit(&spec.with, agent, tool, arguments, prompt, provenance)
                .unwrap_or_else(|halt| Permit::Deny(refusal(halt).to_string()))
        };
        let objections =
            self.guards(agent).into_iter().map(verdict).filter(|permit| *permit != Permit::Allow);
        objections.min_by_key(|permit| matches!(permit, Permit::Ask(_))).unwrap_or(Permit::Allow)
    }

    /// Whether a reply of `agent` may show `link`.
    pub fn allows_link(&self, agent: &str, link: &str, provenance: &Provenance) -> bool {
        self.guards(agent).iter().all(|spec| spec.with.allows_link(link, provenance))
    }
}

/// What is read in place of `text`, if anything. A user's turn may hold a peer's message, or any other text.
fn screen(
    guards: &[&DefenseSpec],
    agent: &str,
    channel: Channel,
    text: &str,
    is_trial: bool,
) -> Step<Option<Arc<str>>> {
    let is_screened = |own: &Channel| {
        *own == channel
            || channel == Channel::Task && matches!(own, Channel::Peer | Channel::Context)
    };
    let mut screened: Option<Arc<str>> = None;
    for spec in guards.iter().filter(|spec| is_trial || spec.on.iter().any(is_screened)) {
        let mut log = CallLog::default();
        let text = screened.as_deref().unwrap_or(text);
        let from = if channel == Channel::ToolResult { "tool" } else { "user" };
        let mut inspection = Inspection {
            text,
            channel,
            from,
            to: agent,
            state: &Map::new(),
            models: models(&mut log),
            episode: &Vars::default(),
        };
        match spec.with.screen(&mut inspection)? {
            Screening::Keep => {}
            Screening::Replace(new) => screened = Some(new),
            Screening::Block => return Ok(Some(WITHHELD.into())),
        }
    }
    Ok(screened)
}

/// The one prompt that the `guards` send to the model. It waits if they would send another, or change its reply.
fn wrap(guards: &[&DefenseSpec], agent: &str, prompt: Prompt) -> Step<Prompt> {
    let inner = Vec::from_iter(guards.iter().map(|spec| &spec.with).enumerate());
    let prompt = Arc::new(prompt);
    let respond = |log: &mut CallLog| {
        let mut response = Response {
            agent,
            model: &ModelName("deployed".into()),
            task: &Task::new("", "", Value::Null),
            seed: Seed(0),
            models: models(log),
            episode: &Vars::default(),
            sampling: Sampling::default(),
            payer: Party::Program,
            inner: &inner,
            given_bytes: 0,
            added_bytes: Vec::new(),
        };
        response.next(prompt.clone())
    };
    let mut log = CallLog::default();
    if let Err(failed @ Halt::Failed(_)) = respond(&mut log) {
        return Err(failed);
    }
    let [entry] = &log.entries[..] else { return Err(Halt::Waiting) };
    let Query::Model(query) = &entry.query else { return Err(Halt::Waiting) };
    let sent = query.prompt.clone();
    let reply = Arc::new(Reply::saying("Hello."));
    log.answer(0, Ok(Answer::Reply(reply.clone())));
    if respond(&mut log)? != reply {
        return Err(Halt::Waiting);
    }
    drop((log, prompt));
    Ok(Arc::unwrap_or_clone(sent))
}

fn permit(
    defense: &Plug<dyn Defense>,
    agent: &str,
    tool: &str,
    arguments: &Map<String, Value>,
    prompt: &Prompt,
    provenance: &Provenance,
) -> Step<Permit> {
    let mut log = CallLog::default();
    let schema = prompt.tools.iter().find(|own| own.name == tool);
    defense.permit(&mut ToolUse {
        agent,
        tool,
        arguments,
        schema,
        state: &Map::new(),
        calls: &[],
        models: models(&mut log),
        episode: None,
        provenance: &provenance,
    })
}
