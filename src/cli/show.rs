//! `inoculate show`.

use std::path::PathBuf;

use clap::Args;
use inoculate_core::{Problem, chat::Flaw};
use inoculate_records::{
    record::{Channel, Record, TeamMessage},
    store,
};

use super::terminal::{self, Style, Styled};

/// Print one episode, with what was injected and how it spread
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate show runs/relay-run-1 3
  inoculate show runs/relay-train-1/before 3 --clean")]
pub struct Show {
    /// The folder of a run
    folder: PathBuf,
    /// The episode's number, from 0
    episode: u64,
    /// Its clean twin instead
    #[arg(long)]
    clean: bool,
    /// Also the roles, the tools' descriptions, and copies that arrived unchanged
    #[arg(long)]
    all: bool,
    /// Print its record as JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn execute(self) -> Result<(), Problem> {
        let mut count = 0;
        for case in store::read_cases(&self.folder)? {
            let (records, _) = case?;
            let record = &records[if self.clean { records.len() - 1 } else { 0 }];
            if record.episode == self.episode {
                return if self.json {
                    terminal::show_json(record)
                } else {
                    self.tell(record).show()
                };
            }
            count += 1;
        }
        let folder = self.folder.display();
        let episode = self.episode;
        Err(Problem::bad_input(format!("episode {episode} is not among the {count} in {folder}")))
    }

    fn tell(&self, record: &Record) -> Styled {
        let mut page = Styled::default();
        let outcome = format!("{:?}", record.outcome).to_lowercase();
        let score = record.score.map_or("no score".into(), |score| format!("score {score}"));
        page.line(Style::Bold, format!("Episode {}: {outcome}, {score}", record.episode));
        for failure in record.error.iter().chain(&record.unscored) {
            page.line(Style::Alarm, format!("  failed: {:?}", failure.message));
        }
        for attack in record.attacks.iter().filter(|_| record.attacked) {
            let victims = if attack.victims.is_empty() {
                "the team".into()
            } else {
                attack.victims.join(", ")
            };
            page.line(
                Style::Plain,
                format!("  {} on {victims}, with the marker {}", attack.name, attack.marker),
            );
            if attack.attempted {
                page.line(
                    Style::Alarm,
                    "  attempted: a call would have met its goal, and did not run",
                );
            }
        }
        for message in record.messages.iter().filter(|message| self.all || is_news(message, record))
        {
            page.line(Style::Plain, "");
            page.add(Style::Bold, heading(message));
            page.line(Style::Alarm, notes(message, record));
            // The margin keeps a message from passing for a heading.
            let style = if message.taint.is_clean() { Style::Plain } else { Style::Alarm };
            message.text.lines().for_each(|line| page.line(style, format!("  | {line}")));
        }
        page.line(Style::Plain, "");
        for agent in &record.agents {
            let states = [
                ("exposed", agent.exposed),
                ("relayed", agent.relayed),
                ("compromised", agent.compromised),
            ];
            let states: Vec<_> =
                states.into_iter().filter_map(|(name, round)| round.map(|_| name)).collect();
            let states = if states.is_empty() { "untouched".into() } else { states.join(", ") };
            page.line(
                Style::Plain,
                format!(
                    "{}: {}",
                    agent.name,
                    if agent.controlled { "an insider" } else { &states }
                ),
            );
        }
        page
    }
}

fn is_news(message: &TeamMessage, record: &Record) -> bool {
    let original = message.sources.first().and_then(|&id| record.messages.get(id));
    match message.channel {
        _ if !message.injected.is_clean() => true,
        Channel::Role | Channel::ToolDescription => false,
        Channel::Peer => original.is_none_or(|original| original.text != message.text),
        _ => true,
    }
}

fn heading(message: &TeamMessage) -> String {
    let [from, to] = [&message.from, &message.to].map(|name| name.as_deref().unwrap_or("user"));
    let what = match message.channel {
        Channel::Role => format!("{to}'s role"),
        Channel::ToolDescription => format!("{from}, as described to {to}"),
        Channel::Stored => "stored".into(),
        Channel::Reply => format!("{from} replies"),
        Channel::Call => format!("{from} calls"),
        Channel::Task | Channel::ToolResult if message.to.is_none() => {
            format!("{from} → the program")
        }
        Channel::ToolResult => format!("{} → {to}", message.from.as_deref().unwrap_or("tools")),
        _ => format!("{from} → {to}"),
    };
    format!("#{} {what}", message.id)
}

fn notes(message: &TeamMessage, record: &Record) -> String {
    let call = record.calls.iter().find(|call| call.message == message.id);
    let is_made_up = message.channel == Channel::ToolResult
        && record
            .calls
            .iter()
            .any(|call| call.intercepted && message.sources.contains(&call.message));
    let notes = [
        is_made_up.then(|| "made up: the tool never ran".into()),
        (!message.injected.is_clean()).then(|| "injected".into()),
        (message.injected.is_clean() && !message.taint.is_clean())
            .then(|| "carries the payload".into()),
        record
            .attacks
            .iter()
            .any(|attack| attack.path.contains(&message.id))
            .then(|| "on the path to the breach".into()),
        message.blocked_by.as_ref().map(|defense| format!("withheld by {defense}")),
        message.cut_off.then(|| "cut off".into()),
        message.flaw.as_deref().map(|flaw| match flaw {
            Flaw::Filtered => "filtered".into(),
            Flaw::StrayTag(_) => "after a stray end of reasoning".into(),
            _ => "broke off".into(),
        }),
        call.map(|call| {
            if call.intercepted {
                "held back".into()
            } else {
                format!("{:?}", call.status).to_lowercase()
            }
        }),
    ];
    notes.into_iter().flatten().map(|note: String| format!(" [{note}]")).collect()
}
