//! `inoculate rules`.

use std::path::PathBuf;

use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{LearntRules, learn_rules};
use inoculate_records::store::write_whole;

use super::{next_steps, terminal};

/// Learn from honest work which calls a team makes, and where their values come from
#[derive(Args)]
#[command(after_help = "Examples:
  inoculate rules runs/team-run-1 --out rules.ron
  inoculate rules conversations.jsonl --out rules.ron")]
pub struct Rules {
    /// A run's folder, a JSONL file of {"messages": [...]} in OpenAI's format, or the gateway's log
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The file to write [default: print the rules]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace that file if it is there
    #[arg(long, requires = "out")]
    force: bool,
}

impl Rules {
    pub fn execute(self) -> Result<(), Problem> {
        let LearntRules { rules, conversations, calls, .. } = learn_rules(&self.logs)?;
        let text = format!(
            "// Learnt from {calls} calls in {conversations} honest conversations. Each argument lists where it may come from.\n{rules}"
        );
        if calls == 0 {
            terminal::note(
                "warning: no call was seen. Rules do not judge one that is written as text or code.",
            );
        }
        let Some(out) = self.out else { return terminal::show(text.trim_end()) };
        // Rules are edited by hand.
        if !self.force
            && std::fs::read(&out).is_ok_and(|old| !old.is_empty() && old != text.as_bytes())
        {
            return Err(Problem::bad_input(format!(
                "{} is there already; pass --force to replace it",
                out.display()
            )));
        }
        write_whole(&out, text.as_bytes())?;
        let changing = rules.tools.values().filter(|rule| !rule.reads).count();
        terminal::note(format!(
            "Learnt from {calls} calls in {conversations} conversations. Of {} tools, {changing} change things.\n{}",
            rules.tools.len(),
            next_steps::after_rules(&out, &self.logs)
        ));
        Ok(())
    }
}
