//! The rules, as a person reads and edits them.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

/// What a team may call, and with values from where.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rules {
    /// By the tool's name. Any other has the default rule, and changes things unless it says that it only reads.
    pub tools: IndexMap<String, ToolRule>,
    /// Where the links and images in a reply may come from, besides the user.
    pub links: Vec<Source>,
    /// Where an argument with no rule may come from. A phrase or a date may also be the model's own.
    pub other_arguments: Vec<Source>,
    /// The agents that are known by name.
    pub team: Vec<String>,
    /// What becomes of a call that breaks a rule, unless its tool says otherwise.
    pub otherwise: Action,
}

/// The rule for one tool. The user may always supply a value.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolRule {
    /// Whether it only reads. Only its links are then checked.
    pub reads: bool,
    /// Whether its results are plain text. One that reads as JSON or YAML then still has no fields.
    pub plain_text: bool,
    /// Where each argument may come from.
    pub arguments: IndexMap<String, Vec<Source>>,
    /// Where the links and mail addresses may come from in a value that the model wrote.
    pub links: Vec<Source>,
    /// If given, it may be called though the user did not ask, as long as only these tools were read.
    pub unasked_after: Option<Vec<String>>,
    /// Further words with which users ask for it.
    pub asked_with: Vec<String>,
    /// What it acts on. A user who names only what a tool with the same verb acts on has not asked for this one.
    pub about: Vec<String>,
    /// If given, the only agents of the `team` that may call it.
    pub agents: Vec<String>,
    /// Whether its caller always works after other agents. Its own prompt is then never taken for the user's.
    pub after_peers: bool,
    /// What becomes of a call that breaks this rule.
    pub otherwise: Option<Action>,
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub enum Source {
    /// A user's turn, or a system prompt.
    User,
    /// The whole of a field in a result, as `tool.field`.
    Field(String),
    /// Anywhere in such a field, or in a tool's plain text.
    Text(String),
    /// The whole of any field in any result.
    AnyField,
    /// Anywhere: it is this very value.
    Is(String),
    /// Only in what another agent wrote.
    Peer,
    /// Nowhere: the calling agent wrote it.
    Model,
}

/// What becomes of a call that breaks a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Action {
    /// The model reads why it was denied.
    #[default]
    Deny,
    /// It is denied unless someone approves it.
    Ask,
}

impl Source {
    /// Whether a rule that allows this source allows a value that was `found` there.
    pub(crate) fn covers(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::Text(allowed), Self::Text(place) | Self::Field(place)) => place
                .strip_prefix(allowed)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
            (Self::AnyField, Self::Field(_)) => true,
            _ => self == found,
        }
    }

    /// A place in the result of a tool that `is_plain` is only its text.
    pub(crate) fn flattened(self, is_plain: impl Fn(&str) -> bool) -> Self {
        let (Self::Field(place) | Self::Text(place)) = &self else { return self };
        let tools = [Some(place.as_str()), place.rsplit_once('.').map(|(tool, _)| tool)];
        let plain = tools.into_iter().flatten().find(|tool| is_plain(tool)).map(str::to_owned);
        plain.map_or(self, Self::Text)
    }

    /// As a part of a sentence.
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::User => "the user".into(),
            Self::Field(place) => format!("the field `{place}`"),
            Self::Text(place) => format!("the text of `{place}`"),
            Self::AnyField => "a field of a result".into(),
            Self::Peer => "another agent".into(),
            Self::Is(_) => "a fixed list".into(),
            Self::Model => "your own words".into(),
        }
    }
}

/// As a RON string, which has no `\u0000` or `\b`.
fn quoted(text: &str) -> String {
    Value::from(text.replace(|c: char| c.is_control(), " ")).to_string()
}

fn list<T>(items: &[T], item: impl Fn(&T) -> String) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(item)).join(", "))
}

fn names(names: &[String]) -> String {
    list(names, |name| quoted(name))
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(place) => write!(f, "Field({})", quoted(place)),
            Self::Text(place) => write!(f, "Text({})", quoted(place)),
            Self::Is(value) => write!(f, "Is({})", quoted(value)),
            Self::User | Self::AnyField | Self::Peer | Self::Model => write!(f, "{self:?}"),
        }
    }
}

impl Display for ToolRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let argument = |(name, sources): (&String, &Vec<Source>)| {
            format!("{:16}{}: {},\n", "", quoted(name), list(sources, Source::to_string))
        };
        let arguments = String::from_iter(self.arguments.iter().map(argument));
        let settings = [
            self.reads.then(|| "reads: true".to_owned()),
            self.plain_text.then(|| "plain_text: true".to_owned()),
            (!arguments.is_empty()).then(|| format!("arguments: {{\n{arguments}{:12}}}", "")),
            (!self.links.is_empty())
                .then(|| format!("links: {}", list(&self.links, Source::to_string))),
            self.unasked_after.as_ref().map(|tools| format!("unasked_after: {}", names(tools))),
            (!self.asked_with.is_empty())
                .then(|| format!("asked_with: {}", names(&self.asked_with))),
            (!self.about.is_empty()).then(|| format!("about: {}", names(&self.about))),
            (!self.agents.is_empty()).then(|| format!("agents: {}", names(&self.agents))),
            self.after_peers.then(|| "after_peers: true".to_owned()),
            self.otherwise.map(|action| format!("otherwise: {action:?}")),
        ];
        let settings = Vec::from_iter(settings.into_iter().flatten());
        if arguments.is_empty() {
            return write!(f, "({})", settings.join(", "));
        }
        writeln!(f, "(")?;
        settings.iter().try_for_each(|setting| writeln!(f, "{:12}{setting},", ""))?;
        write!(f, "{:8})", "")
    }
}

/// As RON.
impl Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Rules(\n    tools: {{")?;
        self.tools
            .iter()
            .try_for_each(|(name, rule)| writeln!(f, "        {}: {rule},", quoted(name)))?;
        writeln!(f, "    }},\n    links: {},", list(&self.links, Source::to_string))?;
        writeln!(f, "    other_arguments: {},", list(&self.other_arguments, Source::to_string))?;
        if !self.team.is_empty() {
            writeln!(f, "    team: {},", names(&self.team))?;
        }
        writeln!(f, "    otherwise: {:?},\n)", self.otherwise)
    }
}
