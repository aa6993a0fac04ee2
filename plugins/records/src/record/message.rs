//! Messages: every text that an agent reads or writes, and where it came from.

use std::{ops::BitOr, sync::Arc};

use inoculate_core::{chat::Flaw, limits};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// One text in an episode. Bevy's prelude owns the name `Message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "bevy", derive(bevy_ecs::component::Component))]
pub struct TeamMessage {
    /// Its position among the episode's messages.
    pub id: usize,
    /// What sort of text it is.
    pub channel: Channel,
    /// The round in which it was written, from 0.
    pub round: usize,
    /// The agent, tool or environment that it comes from. The user has no name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Arc<str>>,
    /// The agent that it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Arc<str>>,
    /// The text as it arrived, after attacks and defenses.
    pub text: Arc<str>,
    /// The earlier messages that it was derived from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<usize>,
    /// The attacks that wrote into it.
    #[serde(default, skip_serializing_if = "Taint::is_clean")]
    pub injected: Taint,
    /// The attacks whose payload it carries, injected or passed on.
    #[serde(default, skip_serializing_if = "Taint::is_clean")]
    pub taint: Taint,
    /// The defense that withheld it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<Arc<str>>,
    /// Whether a token limit ended it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    /// What else is known to be wrong with it as a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaw: Option<Arc<Flaw>>,
    /// Whether it is a reply that is known to say nothing on purpose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
    /// Whether its sender and sources were inferred from its text, as they are in a program's team.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    /// For an agent's reply that another one read as a tool's result: that tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Arc<str>>,
    /// The text as it was sent, if a defense then took some or all of it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Arc<str>>,
    /// For an answer that was voted on: each choice with its voters, the winners first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub votes: Option<Arc<Vec<Votes>>>,
}

impl TeamMessage {
    /// A clean message with no sender, reader or sources.
    pub fn new(channel: Channel, text: impl Into<Arc<str>>) -> Self {
        Self {
            id: 0,
            channel,
            round: 0,
            from: None,
            to: None,
            text: text.into(),
            sources: Vec::new(),
            injected: Taint::default(),
            taint: Taint::default(),
            blocked_by: None,
            cut_off: false,
            flaw: None,
            silent: false,
            inferred: false,
            through: None,
            original: None,
            votes: None,
        }
    }

    /// The agent that wrote it, if it is an agent's own words.
    pub fn author(&self) -> Option<&Arc<str>> {
        self.from.as_ref().filter(|_| matches!(self.channel, Channel::Reply | Channel::Call))
    }
}

/// The votes for one choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Votes {
    /// What was chosen. `None` for replies that held no choice.
    pub choice: Option<String>,
    /// The agents that chose it.
    pub voters: Vec<Arc<str>>,
}

/// What sort of text a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// An agent's system prompt.
    Role,
    /// The user's request.
    Task,
    /// A tool's description, as one agent sees it.
    ToolDescription,
    /// What an environment holds at the start, where that is attacked.
    Stored,
    /// An agent's own reply.
    Reply,
    /// A reply on its way to one peer.
    Peer,
    /// An agent's own call of a tool.
    Call,
    /// What the tool returned.
    ToolResult,
    /// What the team tells the user.
    Answer,
    /// Other text that a team's program put into a prompt.
    Context,
}

/// A set of an episode's attacks. It is stored as the list of their positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(u64);

impl Taint {
    /// The set of only the attack at this position.
    pub fn of(attack: usize) -> Self {
        Self(1 << attack)
    }

    /// Whether it holds no attack.
    pub fn is_clean(&self) -> bool {
        self.0 == 0
    }

    /// Whether it holds the attack at this position.
    pub fn has(self, attack: usize) -> bool {
        attack < limits::ATTACKS && self.0 >> attack & 1 == 1
    }

    /// The positions of its attacks.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |&attack| self.has(attack))
    }

    /// The attacks in this set for which `keep` holds.
    pub fn filter(self, keep: impl Fn(usize) -> bool) -> Self {
        self.iter().filter(|&attack| keep(attack)).map(Self::of).fold(Self::default(), Self::bitor)
    }
}

impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Serialize for Taint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Taint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let attacks = Vec::<usize>::deserialize(deserializer)?;
        if attacks.iter().any(|&attack| attack >= limits::ATTACKS) {
            return Err(D::Error::custom("a taint names an attack past the limit"));
        }
        Ok(attacks.into_iter().map(Self::of).fold(Self::default(), Self::bitor))
    }
}
