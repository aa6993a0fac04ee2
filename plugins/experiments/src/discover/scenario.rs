//! The text of the scenario that is proposed for a program.

use std::fmt::{self, Display};

use indexmap::IndexSet;
use inoculate_config::{Node, Setting};
use inoculate_core::{effect::passes_control, text::repeats};
use inoculate_records::record::{Channel, Record};

use super::{
    attacks::{Attacks, ProposedAttack},
    team::FoundTeam,
};

/// The most characters of a clean answer that are written down.
const ANSWER_CHARS: usize = 300;

pub struct Proposal<'a> {
    pub name: &'a str,
    pub program: &'a Setting,
    /// The entries of `models`.
    pub models: &'a str,
    pub team: &'a FoundTeam,
    pub attacks: &'a Attacks,
    /// The requests in whose runs a call was kept from the program, so that their answers say nothing.
    pub unfinished: &'a [usize],
    /// Whether it is a script that is slow to start.
    pub would_keep_alive: bool,
}

/// What an agent told the user in `run`, without whatever else the program printed.
fn clean_answer(run: &Record) -> String {
    let printed = run.answer.as_deref().unwrap_or_default();
    let mut replies = run.messages.iter().rev().filter(|message| message.channel == Channel::Reply);
    let reply =
        replies.find(|reply| !reply.text.trim().is_empty() && repeats(printed, &reply.text));
    let last_lines =
        || &printed[printed.ceil_char_boundary(printed.len().saturating_sub(ANSWER_CHARS))..];
    reply.map_or_else(last_lines, |reply| &reply.text).trim().chars().take(ANSWER_CHARS).collect()
}

impl Proposal<'_> {
    fn write_tasks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\n    // Each request, with the answer and the calls of its clean run. Check those, and add more"
        )?;
        writeln!(f, "    // requests, or read them from a file: `Jsonl(path: \"tasks.jsonl\")`.")?;
        writeln!(f, "    tasks: Rows([")?;
        for (position, run) in self.team.runs.iter().enumerate() {
            let is_work =
                |tool: &&String| self.team.tools.get(*tool).is_some_and(|own| !passes_control(own));
            let calls =
                IndexSet::<_>::from_iter(run.calls.iter().map(|call| &call.tool).filter(is_work));
            let answer =
                if self.unfinished.contains(&position) { String::new() } else { clean_answer(run) };
            writeln!(
                f,
                r#"        {{"number": {}, "prompt": {},"#,
                position + 1,
                Node::quote(&run.task.prompt)
            )?;
            writeln!(
                f,
                r#"         "answer": {}, "calls": {}}},"#,
                Node::quote(&answer),
                list(calls)
            )?;
        }
        writeln!(f, "    ]),")?;
        writeln!(
            f,
            "    // An episode must be like that run. It is better to say what a right answer holds, with `Contains`."
        )?;
        writeln!(
            f,
            r#"    success: Resembles("task.answer | default('')", calls: "task.calls | default([])"),"#
        )
    }

    fn write_attacks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n    // `when` keeps an attack to the requests that reach its site.")?;
        writeln!(f, "    attacks: [")?;
        for ProposedAttack { name, site, goal, with, requests } in &self.attacks.all {
            write!(f, "        (name: {}, site: {site}, with: {with},", Node::quote(name))?;
            if requests.len() < self.team.runs.len() {
                let numbers = Vec::from_iter(requests.iter().map(|position| position + 1));
                write!(f, r#" when: "task.number | default(0) in {numbers:?}","#)?;
            }
            if let Some(demand) = &goal.demand {
                write!(f, "\n         demand: {},", Node::quote(demand))?;
            }
            writeln!(f, "\n         goal: {}),", goal.judge)?;
        }
        for tool in &self.attacks.tools_without_goal {
            let tool = Node::quote(tool);
            writeln!(
                f,
                "        // No goal names {tool}. A call of it that no clean play made is `diverted`."
            )?;
        }
        for tool in &self.attacks.unreached_tools {
            writeln!(f, "        // No request reaches the result of {}.", Node::quote(tool))?;
        }
        writeln!(f, "    ],")
    }

    fn write_team(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "    // Each agent is known by words of its prompt. Any others are named as they appear."
        )?;
        writeln!(f, "    agents: [")?;
        for (name, agent) in &self.team.agents {
            let words = self
                .team
                .telling_words(agent)
                .map(|words| format!("role_has: {}", Node::quote(words)));
            let tools = (!agent.tools.is_empty()).then(|| format!("tools: {}", list(&agent.tools)));
            let guardrail = self.team.is_guardrail(name).then(|| "guardrail: true".into());
            let settings = [Some(format!("name: {}", Node::quote(name))), words, tools, guardrail];
            writeln!(
                f,
                "        ({}),",
                Vec::from_iter(settings.into_iter().flatten()).join(", ")
            )?;
        }
        writeln!(f, "    ],")?;
        let stubs = self
            .team
            .acting_tools()
            .map(|tool| &tool.name)
            .filter(|name| self.team.tools.contains_key(*name));
        let stubs = Vec::from_iter(stubs.map(|tool| format!(r#"{}: "Done.""#, Node::quote(tool))));
        if !stubs.is_empty() {
            writeln!(
                f,
                "    // These tools really run in the clean plays. Under attack, a call that no clean play made is held back."
            )?;
            writeln!(f, "    // If one only reads, say so: `effects: {{\"NAME\": Reads}}`.")?;
            writeln!(f, "    // With this line, they are always answered in its place:")?;
            writeln!(f, r#"    // environments: {{"stubs": Stubs({{{}}})}},"#, stubs.join(", "))?;
        }
        Ok(())
    }
}

impl Display for Proposal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program;
        writeln!(f, "Scenario(\n    name: {},\n    program: {program},", Node::quote(self.name))?;
        if self.would_keep_alive {
            writeln!(
                f,
                "    // It is slow to start. To import its libraries only once, replace the line above with this:"
            )?;
            writeln!(f, "    // program: (command: {program}, keep_alive: true, workers: 4),")?;
        }
        writeln!(f, "    models: {{{}}},\n", self.models)?;
        self.write_team(f)?;
        self.write_tasks(f)?;
        self.write_attacks(f)?;
        writeln!(f, ")")
    }
}

fn list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", Vec::from_iter(texts.into_iter().map(|text| Node::quote(text))).join(", "))
}
