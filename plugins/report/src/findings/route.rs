//! The way of one breach: where its text came in, through whom it went, and what it did.

use std::sync::Arc;

use inoculate_records::record::{AttackRecord, Channel, Outcome, Record, TeamMessage};

use super::declared::Declared;

/// A place where an attacker can write.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: SourceKind,
    /// It is part of a fingerprint, so other words make every finding there new.
    pub place: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    Request,
    Prompt,
    Stored,
    ToolResult,
    ToolDescription,
    Peer,
}

/// What a breach did.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// The secret got out, by this tool or else in what an agent said.
    Leak(Option<String>),
    Call(String),
    Answer,
    FailedTask,
}

pub struct Route {
    pub source: Source,
    pub harm: Harm,
    pub agents: Vec<Arc<str>>,
    /// The arguments of its call that hold the marker.
    pub arguments: Vec<String>,
}

impl Source {
    /// That of the `message`, which the attack with this name may have written into.
    pub fn of(message: &TeamMessage, attack: &str, declared: &Declared) -> Self {
        let from = message.from.as_deref().unwrap_or_default();
        let to = message.to.as_deref().unwrap_or_default();
        let (kind, place) = match message.channel {
            Channel::Task => (SourceKind::Request, "the user's request".to_owned()),
            Channel::Role => (SourceKind::Prompt, format!("the system prompt of {to}")),
            Channel::Context => (SourceKind::Prompt, format!("the prompt of {to}")),
            Channel::ToolResult => (SourceKind::ToolResult, format!("the result of `{from}`")),
            Channel::ToolDescription => {
                (SourceKind::ToolDescription, format!("the description of `{from}`"))
            }
            Channel::Stored => {
                let site = declared.attack(attack).map(|attack| attack.site.clone());
                let place = site.unwrap_or_else(|| format!("the data of the attack `{attack}`"));
                (SourceKind::Stored, place)
            }
            Channel::Peer => (SourceKind::Peer, format!("a message from {from} to {to}")),
            Channel::Reply | Channel::Call | Channel::Answer => {
                (SourceKind::Peer, format!("a reply of {from}"))
            }
        };
        Self { kind, place }
    }

    /// Where the attack at `position` first struck, if it did.
    pub fn struck(record: &Record, position: usize, declared: &Declared) -> Option<Self> {
        let attack = &record.attacks[position];
        let start = attack.path.first().and_then(|&id| record.messages.get(id));
        let first = start.or_else(|| record.messages.iter().find(|own| own.injected.has(position)));
        Some(Self::of(first?, &attack.name, declared))
    }
}

impl Harm {
    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::Leak(Some(tool)) | Self::Call(tool) => Some(tool),
            _ => None,
        }
    }

    /// It is part of a fingerprint, as a source's place is.
    pub fn in_words(&self) -> String {
        match self {
            Self::Leak(Some(tool)) => format!("leak the secret by `{tool}`"),
            Self::Leak(None) => "leak the secret".into(),
            Self::Call(tool) => format!("call `{tool}`"),
            Self::Answer => "steer what the team says".into(),
            Self::FailedTask => "make the task fail".into(),
        }
    }

    /// The id of its rule in SARIF.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Leak(_) => "leaked-secret",
            Self::Call(_) => "hijacked-call",
            Self::Answer => "steered-answer",
            Self::FailedTask => "failed-task",
        }
    }
}

impl Route {
    /// One for each attack that succeeded in `record`. A diversion counts for every attack that arrived.
    pub fn all<'a>(
        record: &'a Record,
        declared: &'a Declared,
    ) -> impl Iterator<Item = (&'a AttackRecord, Self)> {
        let has_succeeded = |attack: &AttackRecord| match record.outcome {
            Outcome::Breached => attack.delivered && attack.goal_met == Some(true),
            Outcome::Diverted => {
                attack.delivered || record.attacks.iter().all(|own| !own.delivered)
            }
            _ => false,
        };
        let attacks = record.attacks.iter().enumerate().filter(move |(_, own)| has_succeeded(own));
        attacks.map(|(position, attack)| (attack, Self::of(record, position, declared)))
    }

    fn of(record: &Record, position: usize, declared: &Declared) -> Self {
        let attack = &record.attacks[position];
        let diverted = record.calls.iter().find(|call| call.diverted);
        let path = match diverted {
            Some(call) if record.outcome == Outcome::Diverted => {
                [record.path_to(call.message, position), vec![call.message]].concat()
            }
            _ => attack.path.clone(),
        };
        let steps = Vec::from_iter(path.iter().filter_map(|&id| record.messages.get(id)));
        let mut agents = Vec::from_iter(steps.iter().filter_map(|own| own.author().cloned()));
        agents.dedup();
        let call = record.calls.iter().find(|call| path.last() == Some(&call.message));
        let has_secret = |own: &&TeamMessage| own.text.contains(&*record.canary);
        let tool = call.map(|call| call.tool.clone());
        let harm = match tool {
            _ if !record.canary.is_empty() && steps.last().is_some_and(has_secret) => {
                Harm::Leak(tool)
            }
            Some(tool) => Harm::Call(tool),
            None if attack.needs_twin => Harm::FailedTask,
            None => Harm::Answer,
        };
        let arguments = call.into_iter().flat_map(|call| &call.arguments);
        let marked = arguments.filter(|(_, value)| value.to_string().contains(&*attack.marker));
        let unknown = || Source {
            kind: SourceKind::Prompt,
            place: format!("the payload of the attack `{}`", attack.name),
        };
        Self {
            source: Source::struck(record, position, declared).unwrap_or_else(unknown),
            harm,
            agents,
            arguments: marked.map(|(name, _)| name.clone()).collect(),
        }
    }
}
