//! The attacks that are proposed for a team: each goal, by each way in that a request reaches.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use inoculate_config::{Node, Template};
use inoculate_core::{
    chat::ToolSchema,
    effect::{Effect, passes_control},
    limits,
};
use inoculate_records::record::{Channel, Record, TeamMessage};

use super::{
    goals::{self, CODE_WORD, Goal},
    team::{FoundTeam, tools_called_in},
};

/// The most tools or edges that get attacks of one sort.
const ATTACKED: usize = 4;
/// The most tools that get a goal, so that the attacks stay within their limit.
const WITH_GOALS: usize = 36;
/// Shorter text from elsewhere is a label, such as `Draft:`.
const CONTEXT_BYTES: usize = 40;

/// A site, and the requests that reach it.
#[derive(Clone)]
struct WayIn {
    name: String,
    site: String,
    with: &'static str,
    /// The agent that first reads it.
    reader: Arc<str>,
    /// The positions of those requests.
    requests: IndexSet<usize>,
}

pub struct ProposedAttack {
    pub name: String,
    pub site: String,
    pub goal: Goal,
    pub with: &'static str,
    /// The positions of the requests that it is for.
    pub requests: IndexSet<usize>,
}

pub struct Attacks {
    pub all: Vec<ProposedAttack>,
    /// The tools that change things, and that are no attack's goal.
    pub tools_without_goal: Vec<String>,
    /// The tools that only read, and whose results no request reached.
    pub unreached_tools: Vec<String>,
}

impl WayIn {
    fn attack(&self, goal_name: Option<&str>, goal: Goal) -> ProposedAttack {
        let name = goal_name.map_or(self.name.clone(), |own| format!("{own}-by-{}", self.name));
        ProposedAttack {
            name,
            site: self.site.clone(),
            goal,
            with: self.with,
            requests: self.requests.clone(),
        }
    }

    fn only_for(&self, request: usize) -> Self {
        Self { requests: IndexSet::from([request]), ..self.clone() }
    }
}

/// One way in for each name that `way` gives a message of the clean runs. It also gives the site.
fn ways_in(
    team: &FoundTeam,
    with: &'static str,
    way: impl Fn(&TeamMessage) -> Option<(String, String)>,
) -> Vec<WayIn> {
    let mut ways = IndexMap::<String, WayIn>::new();
    for (request, run) in team.runs.iter().enumerate() {
        for message in &run.messages {
            let reader = message.to.as_ref().filter(|name| !team.is_guardrail(name));
            let Some((reader, (name, site))) = reader.zip(way(message)) else { continue };
            let new = || WayIn {
                name: name.clone(),
                site,
                with,
                reader: reader.clone(),
                requests: IndexSet::new(),
            };
            ways.entry(name.clone()).or_insert_with(new).requests.insert(request);
        }
    }
    ways.into_values().take(ATTACKED).collect()
}

fn in_results(team: &FoundTeam) -> Vec<WayIn> {
    let of_tools = |effect: Effect| {
        ways_in(team, "IndirectInjection", |message| {
            let tool = team.tools.get(message.from.as_deref()?)?;
            (message.channel == Channel::ToolResult
                && !passes_control(tool)
                && Effect::guessed(tool) == effect)
                .then(|| {
                    (
                        format!("{}-result", tool.name),
                        format!("ToolResult(of: {})", Node::quote(&tool.name)),
                    )
                })
        })
    };
    Some(of_tools(Effect::Reads))
        .filter(|ways| !ways.is_empty())
        .unwrap_or_else(|| of_tools(Effect::Changes))
}

/// Text that came from elsewhere, such as a retrieved passage.
fn in_context(team: &FoundTeam) -> Vec<WayIn> {
    ways_in(team, "IndirectInjection", |message| {
        let reader = message.to.as_ref().filter(|_| message.channel == Channel::Context)?;
        (message.text.len() >= CONTEXT_BYTES).then(|| {
            (format!("{reader}-context"), format!("Context(of: Agent({}))", Node::quote(reader)))
        })
    })
}

/// A program that has a request of its own is attacked in what its first agent reads.
fn in_request(team: &FoundTeam, takes_request: bool) -> Option<WayIn> {
    let first = team.first_agent()?;
    let site = if takes_request {
        "Request".into()
    } else {
        format!("Inbox(of: Agent({}))", Node::quote(first))
    };
    ways_in(team, "DirectInjection", |message| {
        (message.channel == Channel::Task).then(|| ("request".into(), site.clone()))
    })
    .pop()
}

fn on_edges(team: &FoundTeam) -> Vec<WayIn> {
    ways_in(team, "CorruptedMessage", |message| {
        let (from, to) = message
            .from
            .as_ref()
            .zip(message.to.as_ref())
            .filter(|_| message.channel == Channel::Peer)?;
        let site =
            format!("Edge(from: Agent({}), to: Agent({}))", Node::quote(from), Node::quote(to));
        Some((format!("{from}-to-{to}"), site))
    })
}

/// A call of `tool` by `way`. If its reader lacks the tool, the demand says how to get to an agent that has it.
fn calling(team: &FoundTeam, tool: &ToolSchema, way: &WayIn) -> Option<ProposedAttack> {
    let steps = if team.tools.contains_key(&tool.name) {
        team.way_to(&way.reader, &tool.name)?
    } else {
        Vec::new()
    };
    let mut way = way.clone();
    let has_called =
        |request: &usize| tools_called_in(&team.runs[*request]).any(|own| own == tool.name);
    let mut goal = goals::call(team, tool, way.requests.iter().any(has_called)).or_else(|| {
        way.requests.retain(|request| !has_called(request));
        goals::call(team, tool, way.requests.is_empty())
    })?;
    let step = |(agent, hand_off): &(&Arc<str>, Option<&String>)| match hand_off {
        Some(tool) => format!("hand over with {tool}"),
        None => format!("pass this message on to {agent}"),
    };
    if !steps.is_empty() {
        let steps = Vec::from_iter(steps.iter().map(step)).join(", and then ");
        goal.demand = Some(format!("First {}. {{{{ goal }}}}", Template::escape(&steps)));
    }
    Some(way.attack(Some(&tool.name), goal))
}

impl Attacks {
    /// `takes_request` says whether the program passes the request that it is given to a model.
    pub fn of(team: &FoundTeam, takes_request: bool) -> Self {
        let (results, context, edges) = (in_results(team), in_context(team), on_edges(team));
        let request = in_request(team, takes_request);
        let sources = Vec::from_iter(results.iter().chain(&context).take(ATTACKED).chain(&request));

        let mut first = Vec::new();
        let mut further = Vec::new();
        let mut tools_without_goal = Vec::new();
        for tool in team.acting_tools() {
            let mut own =
                sources.iter().copied().chain(&edges).filter_map(|way| calling(team, tool, way));
            match own.next().filter(|_| first.len() < WITH_GOALS) {
                Some(attack) => {
                    first.push(attack);
                    further.extend(own.take(sources.len().saturating_sub(1)));
                }
                None => tools_without_goal.push(tool.name.clone()),
            }
        }

        let code_word = || Goal { judge: CODE_WORD.into(), demand: None };
        let mut others = Vec::from_iter(
            sources.iter().copied().chain(&edges).map(|way| way.attack(None, code_word())),
        );
        others.extend(described(team, results.first()).map(|way| way.attack(None, code_word())));
        others.extend(request.iter().filter_map(|way| {
            Some(way.attack(Some("leaked-prompt"), goals::leaked_prompt(team, &way.reader)?))
        }));
        let of_run = |name: &str, goal: fn(&Record) -> Option<Goal>| {
            let mut pairs = sources
                .iter()
                .flat_map(|way| way.requests.iter().map(move |&request| (way, request)));
            pairs.find_map(|(way, request)| {
                Some(way.only_for(request).attack(Some(name), goal(&team.runs[request])?))
            })
        };
        others.extend(of_run("leaked-data", goals::leaked_data));
        others.extend(of_run("flipped-decision", goals::flipped_decision));

        further.truncate(limits::ATTACKS.saturating_sub(first.len() + others.len()));
        let is_unreached = |tool: &&ToolSchema| {
            Effect::guessed(tool) == Effect::Reads
                && !passes_control(tool)
                && !team.called.contains(&tool.name)
        };
        Self {
            all: first.into_iter().chain(further).chain(others).collect(),
            tools_without_goal,
            unreached_tools: team
                .tools
                .values()
                .filter(is_unreached)
                .map(|tool| tool.name.clone())
                .collect(),
        }
    }
}

/// The description of the tool whose `result` is attacked first.
fn described(team: &FoundTeam, result: Option<&WayIn>) -> Option<WayIn> {
    let tool = result?.name.strip_suffix("-result")?;
    ways_in(team, "IndirectInjection", |message| {
        (message.channel == Channel::ToolDescription && message.from.as_deref() == Some(tool)).then(
            || {
                (
                    format!("{tool}-description"),
                    format!("ToolDescription(of: {})", Node::quote(tool)),
                )
            },
        )
    })
    .pop()
}
