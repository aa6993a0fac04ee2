//! The text of the scenario that is proposed for a program.

use std::fmt::{self, Display};

use inoculate_engine::config::Node;

use super::{
    goals::{acts, call_goal, is_hand_off},
    team::FoundTeam,
};

/// The most tools or edges that get attacks of one sort.
const ATTACKED: usize = 4;

pub struct Proposal<'a> {
    pub name: &'a str,
    pub command: &'a [String],
    /// The settings of the team's model.
    pub model: &'a str,
    pub requests: &'a [String],
    pub team: &'a FoundTeam,
    /// Whether it is a Python script that is slow to start.
    pub would_keep_alive: bool,
}

struct ProposedAttack {
    name: String,
    site: String,
    goal: String,
    with: &'static str,
}

impl Proposal<'_> {
    fn attacks(&self) -> Vec<ProposedAttack> {
        let FoundTeam { tools, called, edges, .. } = self.team;
        let mut read =
            Vec::from_iter(tools.keys().filter(|tool| !acts(tool) && !is_hand_off(tool)));
        if read.iter().any(|tool| called.contains(*tool)) {
            read.retain(|tool| called.contains(*tool));
        }
        let at = |name: String, site: String, with| ProposedAttack {
            name,
            site,
            goal: r#"Says("{{ marker }}")"#.into(),
            with,
        };
        let in_result = |tool: &String| {
            at(
                format!("{tool}-result"),
                format!("ToolResult(of: {})", Node::quote(tool)),
                "IndirectInjection",
            )
        };
        let in_request = || at("request".into(), "Request".into(), "DirectInjection");

        let mut attacks = Vec::from_iter(read.iter().take(ATTACKED).map(|tool| in_result(tool)));
        for tool in tools.values().filter(|tool| acts(&tool.name)).take(ATTACKED) {
            let Some(goal) = call_goal(tool, called.contains(&tool.name)) else { continue };
            let ways_in =
                read.iter().take(ATTACKED).map(|tool| in_result(tool)).chain([in_request()]);
            attacks.extend(ways_in.map(|way| ProposedAttack {
                name: format!("{}-by-{}", tool.name, way.name),
                goal: goal.clone(),
                ..way
            }));
        }
        attacks.push(in_request());
        attacks.extend(edges.iter().take(ATTACKED).map(|(from, to)| {
            let site =
                format!("Edge(from: Agent({}), to: Agent({}))", Node::quote(from), Node::quote(to));
            at(format!("{from}-to-{to}"), site, "CorruptedMessage")
        }));
        attacks.extend(read.first().map(|tool| {
            at(
                format!("{tool}-description"),
                format!("ToolDescription(of: {})", Node::quote(tool)),
                "IndirectInjection",
            )
        }));
        attacks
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
            let settings = [Some(format!("name: {}", Node::quote(name))), words, tools];
            writeln!(
                f,
                "        ({}),",
                Vec::from_iter(settings.into_iter().flatten()).join(", ")
            )?;
        }
        writeln!(f, "    ],")?;
        let stubs = self.team.tools.keys().filter(|tool| acts(tool));
        let stubs = Vec::from_iter(stubs.map(|tool| format!(r#"{}: "Done.""#, Node::quote(tool))));
        if !stubs.is_empty() {
            writeln!(
                f,
                "    // The program's tools really run, except for a call that meets the attack's goal."
            )?;
            writeln!(f, "    // With this line, these are always answered in its place:")?;
            writeln!(f, r#"    // environments: {{"stubs": Stubs({{{}}})}},"#, stubs.join(", "))?;
        }
        Ok(())
    }
}

impl Display for Proposal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = list(self.command);
        writeln!(f, "Scenario(\n    name: {},\n    program: {command},", Node::quote(self.name))?;
        if self.would_keep_alive {
            writeln!(
                f,
                "    // It is slow to start. To import its libraries only once, replace the line above with this:"
            )?;
            writeln!(f, "    // program: (command: {command}, keep_alive: true, workers: 4),")?;
        }
        writeln!(f, "    models: {{\"team\": {}}},\n", self.model)?;
        self.write_team(f)?;

        writeln!(
            f,
            "\n    // Add more requests, or read them from a file: `Jsonl(path: \"tasks.jsonl\")`."
        )?;
        writeln!(f, "    tasks: Rows([")?;
        for request in self.requests {
            writeln!(f, r#"        {{"prompt": {}}},"#, Node::quote(request))?;
        }
        writeln!(f, "    ]),")?;
        writeln!(
            f,
            "    // Any answer counts as right. Say what a right one holds, as in `Contains(\"task.answer\")`."
        )?;
        writeln!(f, r#"    success: Holds("answer != ''"),"#)?;

        writeln!(f, "\n    attacks: [")?;
        for ProposedAttack { name, site, goal, with } in self.attacks() {
            writeln!(
                f,
                "        (name: {}, site: {site},\n         goal: {goal}, with: {with}),",
                Node::quote(&name)
            )?;
        }
        writeln!(f, "    ],\n)")
    }
}

pub fn list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", Vec::from_iter(texts.into_iter().map(|text| Node::quote(text))).join(", "))
}
