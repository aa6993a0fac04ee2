//! Finds the tasks and the agents on which an attack can land, and refuses one that never can.

use std::sync::Arc;

use inoculate_config::Vars;
use inoculate_core::{Problem, Task};

use super::{
    parts::AttackSpec,
    site::{Site, Target, Who},
    spec::Answer,
    team::Team,
};
use crate::hooks::ProgramFeatures;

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
            ("turn", self.turn.is_some() && !matches!(*self.site, Site::Request)),
        ];
        misplaced.iter().find(|setting| setting.1).map_or(Ok(()), |(setting, _)| {
            Err(Problem::bad_input(format!("`{setting}` means nothing at this site"))
                .at(&self.site.place))
        })
    }

    /// The positions of the `tasks` for which its `when` holds.
    pub(super) fn paired_tasks(&self, tasks: &[Task]) -> Result<Vec<usize>, Problem> {
        let Some(when) = &self.when else { return Ok(Vec::new()) };
        let fits = tasks.iter().enumerate().map(|(position, task)| {
            Ok(when.holds(&Vars::of_episode(task, &Arc::default()))?.then_some(position))
        });
        fits.filter_map(Result::transpose).collect()
    }

    /// Why its site does not exist in a team that is a `program` with these features, or else is declared.
    fn missing_site(&self, program: Option<&ProgramFeatures>) -> Option<&'static str> {
        let site = &*self.site;
        let Some(program) = program else {
            let needs_program = matches!(
                site,
                Site::File { .. }
                    | Site::Page { .. }
                    | Site::McpResult { .. }
                    | Site::Context { .. }
            );
            return needs_program.then_some("only a `program` has this site");
        };
        match site {
            Site::File { .. } | Site::Page { .. } if !program.has_state => {
                Some("the program has no `files` and no `pages`")
            }
            Site::McpResult { .. } if !program.reports_mcp => {
                Some("name the command that starts the server in the program's `mcp`")
            }
            _ if program.hides_models && !site.is_programs_input() => {
                Some("the service's calls of models are not seen; give it a `proxy_port`")
            }
            _ => None,
        }
    }

    /// The candidates for its victims. A tool, a memory or the request has none, since the payload
    /// reaches whoever reads it. Nor has a site that shows only as a program runs.
    pub(super) fn targets(&self, team: &Team) -> Result<Vec<Target>, Problem> {
        let never = |why: &str| {
            Err(Problem::bad_input(format!("this attack can never land: {why}"))
                .at(&self.site.place))
        };
        self.refuse_misplaced_settings()?;
        if let Some(why) = self.missing_site(team.program.as_ref().map(|own| &own.features)) {
            return never(why);
        }
        let indices = 0..team.members.len();
        let among = |who: &Who, fit: &dyn Fn(usize) -> bool| -> Vec<Target> {
            indices
                .clone()
                .filter(|&agent_index| who.includes(team, agent_index) && fit(agent_index))
                .map(|agent_index| (agent_index, None))
                .collect()
        };
        let is_heard = |agent_index| team.readers(agent_index, 0).next().is_some();
        let is_used = |wanted: &dyn Fn(usize) -> bool| {
            team.members.iter().any(|member| member.tools.iter().any(|&tool| wanted(tool)))
        };
        let is_listed = team.program.as_ref().map(|program| program.is_listed);
        let (targets, why) = match &*self.site {
            _ if is_listed.is_some() && self.downstream => {
                return never("`downstream` needs edges that are known before the program runs");
            }
            Site::Outbox { .. } | Site::Edge { .. } | Site::Memory { .. }
                if is_listed.is_some() =>
            {
                return Ok(Vec::new());
            }
            Site::SystemPrompt { of } | Site::Inbox { of } | Site::Insider { of }
                if is_listed == Some(false) && matches!(of, Who::AnyAgent) =>
            {
                return Ok(Vec::new());
            }
            Site::Insider { of } if is_listed.is_some() => (among(of, &|_| true), "no such agent"),
            Site::SystemPrompt { of } | Site::Inbox { of } => {
                (among(of, &|_| true), "no such agent")
            }
            Site::Outbox { of } => (among(of, &is_heard), "no other agent reads such a reply"),
            Site::Insider { of } => {
                let votes = matches!(team.flow.answer, Answer::Vote { .. }) && indices.len() > 1;
                let fit = |agent_index| {
                    votes || (is_heard(agent_index) && !team.gives_answer(agent_index))
                };
                (among(of, &fit), "an insider needs a reader, and may not give the team's answer")
            }
            Site::Edge { from, to } => {
                let senders =
                    indices.clone().filter(|&agent_index| from.includes(team, agent_index));
                let edges = senders
                    .flat_map(|sender| team.readers(sender, 0).map(move |to| (to, Some(sender))));
                (edges.filter(|edge| to.includes(team, edge.0)).collect(), "no such edge is used")
            }
            Site::ToolResult { of } | Site::ToolDescription { of } | Site::RugPull { of, .. }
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
