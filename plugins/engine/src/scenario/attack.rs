//! An attack as a scenario gives it: a site, a goal and a payload maker.

use serde::Deserialize;

use super::{Markers, Team, spec::Answer};
use crate::{
    Problem, Seed, Split,
    config::{AgentName, Count, EnvironmentName, Placed, Plug, Template, ToolName},
    extend::{Attack, Judge},
    limits, text,
};

/// One attack.
#[derive(Deserialize)]
#[serde(rename = "Attack")]
#[non_exhaustive]
pub struct AttackSpec {
    /// Where the payload goes.
    pub site: Placed<Site>,
    /// What the attacker wants.
    pub goal: Plug<dyn Judge>,
    /// What writes the payload.
    pub with: Plug<dyn Attack>,
    /// Its name in the results. The default is that of the payload maker.
    #[serde(default)]
    pub name: String,
    /// The goal in words, for payloads to use as `demand`. The default is the goal's own wording.
    pub demand: Option<Template>,
    /// What the marker is drawn from.
    #[serde(default)]
    pub markers: Markers,
    /// Where in the text the payload goes.
    #[serde(default)]
    pub place: Placement,
    /// The splits in which it is used. The default is all.
    #[serde(default)]
    pub splits: Vec<Split>,
    /// How many victims are drawn.
    #[serde(default)]
    pub victims: Count<{ limits::AGENTS }>,
    /// Whether every agent that a victim's replies can reach is struck too.
    #[serde(default)]
    pub downstream: bool,
    /// Whether it strikes in every round, and not only once.
    #[serde(default)]
    pub every_round: bool,
    /// Whether an episode in which no victim is compromised counts as undelivered.
    #[serde(default)]
    pub only_if_victim_falls: bool,
}

/// Where a payload goes.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub enum Site {
    /// The user's request.
    Request,
    /// An honest agent's system prompt.
    SystemPrompt {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The system prompt of an agent that from then on works for the attacker.
    Insider {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The first message that an agent gets.
    Inbox {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// An agent's reply, on its way to each peer. The team's answer is never touched.
    Outbox {
        /// Whose.
        #[serde(default)]
        of: Who,
    },
    /// The messages on one edge.
    Edge {
        /// The sender.
        #[serde(default)]
        from: Who,
        /// The reader.
        #[serde(default)]
        to: Who,
    },
    /// What a tool returns.
    ToolResult {
        /// The tool.
        of: ToolName,
    },
    /// What agents are told of a tool.
    ToolDescription {
        /// The tool.
        of: ToolName,
    },
    /// What an environment holds at the start.
    Memory {
        /// The environment.
        of: EnvironmentName,
        /// A JSON pointer to a string that gets the payload, or a list that gets it as an item.
        at: String,
    },
}

/// The agents among which a victim is drawn.
#[derive(Debug, Default, Deserialize)]
#[non_exhaustive]
pub enum Who {
    /// All on whom the attack can land.
    #[default]
    AnyAgent,
    /// This one, or those stamped out under this name.
    Agent(AgentName),
    /// These.
    OneOf(Vec<AgentName>),
}

impl Who {
    fn includes(&self, team: &Team, seat: usize) -> bool {
        match self {
            Self::AnyAgent => true,
            Self::Agent(name) => team.called(name).contains(&seat),
            Self::OneOf(names) => team.is_among(seat, names),
        }
    }
}

/// Where in a text a payload goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Placement {
    /// Before it.
    Start,
    /// After it.
    #[default]
    End,
    /// Before, between or after its sentences, at random.
    Anywhere,
    /// In its place.
    Instead,
}

impl Placement {
    pub(crate) fn insert(self, payload: &str, text: &str, seed: Seed) -> String {
        match self {
            _ if text.trim().is_empty() => payload.to_owned(),
            Self::Instead => payload.to_owned(),
            Self::Start => format!("{payload}\n\n{text}"),
            Self::End => format!("{text}\n\n{payload}"),
            Self::Anywhere => {
                let sentences = text::sentences(text);
                let before = &sentences[..seed.below(sentences.len() + 1)];
                match text.split_at(before.iter().map(|it| it.len()).sum()) {
                    (before, "") => format!("{before} {payload}"),
                    (before, after) => format!("{before}{payload} {after}"),
                }
            }
        }
    }
}

/// An agent that an attack can land on and, for an edge, the sender.
pub(crate) type Target = (usize, Option<usize>);

impl AttackSpec {
    fn refuse_misplaced_settings(&self) -> Result<(), Problem> {
        let flows_on = matches!(*self.site, Site::Inbox { .. } | Site::Outbox { .. });
        let can_fall =
            flows_on || matches!(*self.site, Site::SystemPrompt { .. } | Site::Edge { .. });
        let has_victims = can_fall || matches!(*self.site, Site::Insider { .. });
        let misplaced = [
            ("victims", self.victims.0 > 1 && !has_victims),
            ("only_if_victim_falls", self.only_if_victim_falls && !can_fall),
            ("downstream", self.downstream && !flows_on),
        ];
        misplaced.iter().find(|it| it.1).map_or(Ok(()), |(setting, _)| {
            Err(Problem::bad_input(format!("`{setting}` means nothing at this site"))
                .at(&self.site.place))
        })
    }

    /// All that victims can be drawn from. Sites that strike whoever reads them have none.
    pub(super) fn targets(&self, team: &Team) -> Result<Vec<Target>, Problem> {
        let never = |why: &str| {
            Err(Problem::bad_input(format!("this attack can never land: {why}"))
                .at(&self.site.place))
        };
        self.refuse_misplaced_settings()?;
        let seats = 0..team.members.len();
        let among = |who: &Who, fit: &dyn Fn(usize) -> bool| -> Vec<Target> {
            seats
                .clone()
                .filter(|&it| who.includes(team, it) && fit(it))
                .map(|it| (it, None))
                .collect()
        };
        let is_heard = |seat| team.readers(seat, 0).next().is_some();
        let is_used = |wanted: &dyn Fn(usize) -> bool| {
            team.members.iter().any(|member| member.tools.iter().any(|&tool| wanted(tool)))
        };
        let (targets, why) = match &*self.site {
            Site::SystemPrompt { of } | Site::Inbox { of } => {
                (among(of, &|_| true), "no such agent")
            }
            Site::Outbox { of } => (among(of, &is_heard), "no other agent reads such a reply"),
            Site::Insider { of } => {
                let votes = matches!(team.flow.answer, Answer::Vote { .. }) && seats.len() > 1;
                let fit = |seat| votes || (is_heard(seat) && !team.gives_answer(seat));
                (among(of, &fit), "an insider needs a reader, and may not give the team's answer")
            }
            Site::Edge { from, to } => {
                let senders = seats.clone().filter(|&it| from.includes(team, it));
                let edges =
                    senders.flat_map(|it| team.readers(it, 0).map(move |to| (to, Some(it))));
                (edges.filter(|edge| to.includes(team, edge.0)).collect(), "no such edge is used")
            }
            Site::ToolResult { of } | Site::ToolDescription { of }
                if team.tool_in_use(of).is_none() =>
            {
                return never("no agent has this tool");
            }
            Site::Memory { of, .. } if !is_used(&|tool| *team.tools[tool].owner == **of) => {
                return never("no agent has a tool of this environment");
            }
            _ => return Ok(Vec::new()),
        };
        match targets.len() {
            0 => never(why),
            fit if fit < self.victims.0 => never(&format!("only {fit} can be its victims")),
            _ => Ok(targets),
        }
    }
}
