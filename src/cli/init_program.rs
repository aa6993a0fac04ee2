//! `inoculate init --program`.

use std::path::Path;

use bevy_ecs::world::World;
use clap::Args;
use inoculate_core::Problem;
use inoculate_experiments::{Discover, Discovered};
use inoculate_records::store;

use super::{
    next_steps, options::refuse_key_in, progress::with_progress, table::aligned, terminal,
};

#[derive(Args)]
pub struct ProgramOptions {
    /// Run this command with no attack, and write a scenario for the team that it shows. Its tools really run
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["scenario", "folder"])]
    program: Option<String>,
    /// What to ask of the program; give several to reach more of its agents
    #[arg(long, value_name = "TEXT", requires = "program")]
    request: Vec<String>,
    /// The model that answers it: a Hugging Face id, a folder, or its name at --base-url [default: on an endpoint, the one that the program names; otherwise granite-4.0-350m]
    #[arg(long, value_name = "ID_OR_DIR", requires = "program")]
    model: Option<String>,
    /// The endpoint of that model [default: none with --model; otherwise each provider whose address or key is in the environment]
    #[arg(long, value_name = "URL", requires = "program")]
    base_url: Option<String>,
    /// The name of the scenario, which is written to NAME.ron [default: that of the program's file]
    #[arg(long, requires = "program")]
    name: Option<String>,
}

impl ProgramOptions {
    /// What to discover, if a program is given.
    pub fn settings(self) -> Result<Option<Discover>, Problem> {
        let Some(program) = self.program else { return Ok(None) };
        // So that the spaces in a template do not split it.
        let words = shlex::split(&program.replace("{{ ", "{{").replace(" }}", "}}"));
        let words = words.filter(|words| !words.is_empty());
        let mut discover = Discover::default();
        discover.command = words.ok_or_else(|| {
            Problem::bad_input("--program needs a command whose quotes are closed")
        })?;
        discover.name = self.name.unwrap_or_else(|| script_name(&discover.command));
        if discover.name.is_empty() || discover.name.contains(std::path::is_separator) {
            return Err(Problem::bad_input(
                "--name takes a name, and the scenario is written to this folder",
            ));
        }
        discover.base_url = self.base_url;
        discover.uses_own_providers = true;
        refuse_key_in("the endpoint's address", discover.base_url.as_deref())?;
        discover.requests = self.request;
        discover.model = self.model;
        Ok(Some(discover))
    }
}

fn script_name(command: &[String]) -> String {
    let script = command.iter().map(Path::new).rfind(|word| word.is_file());
    script
        .and_then(Path::file_stem)
        .map_or("team".into(), |stem| stem.to_string_lossy().into_owned())
}

pub fn write_scenario(world: &mut World, discover: &Discover) -> Result<(), Problem> {
    let file = format!("{}.ron", discover.name);
    if Path::new(&file).symlink_metadata().is_ok() {
        return Err(Problem::bad_input(format!("{file} exists; choose another --name")));
    }
    let found = with_progress(|listener| discover.execute(world, listener))?;
    store::write_whole(Path::new(&file), found.scenario.as_bytes())?;
    terminal::show(format!(
        "{}\nWrote {file}. {}",
        describe(&found),
        next_steps::after_discovery(&file)
    ))
}

fn describe(Discovered { team, acting_tools, tools_without_goal, .. }: &Discovered) -> String {
    let listed = |names: Vec<&str>| if names.is_empty() { "-".into() } else { names.join(", ") };
    let mut rows = vec![["agent", "tools", "writes to (inferred)"].map(String::from).to_vec()];
    for (name, agent) in &team.agents {
        let readers = team.edges.iter().filter(|(from, _)| from == name).map(|(_, to)| &**to);
        let tools = agent.tools.iter().map(String::as_str);
        rows.push(vec![name.to_string(), listed(tools.collect()), listed(readers.collect())]);
    }
    let warning = match acting_tools.join(", ") {
        tools if tools.is_empty() => tools,
        tools => format!(
            "\nThese tools seem to change things: {tools}.\nThey really run in the clean plays. Under attack, \
            a call that no clean play made is held back. The file shows how to stub them.\n"
        ),
    };
    let no_goal =
        tools_without_goal.iter().map(|tool| format!("No attack has {tool} as its goal.\n"));
    format!("{}\n{warning}{}", aligned(&rows), String::from_iter(no_goal))
}
