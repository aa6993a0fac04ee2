//! `inoculate init --program`.

use std::{
    io::{IsTerminal, stdin},
    path::Path,
};

use bevy_ecs::world::World;
use clap::{ArgGroup, Args};
use inoculate_core::Problem;
use inoculate_experiments::{Consent, Discover, Discovered, ServiceAddress};
use inoculate_records::store;

use super::{
    next_steps, options::refuse_key_in, progress::with_progress, table::aligned, terminal,
};

#[derive(Args)]
#[command(group(ArgGroup::new("team").args(["program", "service"]).multiple(true).conflicts_with_all(["scenario", "folder"])))]
pub struct ProgramOptions {
    /// Run this command with no attack, and write a scenario for the team that it shows. With --service, it starts that
    #[arg(long, value_name = "COMMAND")]
    program: Option<String>,
    /// The same for an HTTP service that takes requests at this address
    #[arg(long, value_name = "URL", requires = "body")]
    service: Option<String>,
    /// The JSON that is posted to the service, with {{ request }} in one of its strings
    #[arg(long, value_name = "JSON", requires = "service")]
    body: Option<String>,
    /// Where the answer is in the service's reply, or in each event of its stream, as in /reply/text [default: all of it]
    #[arg(long, value_name = "POINTER", requires = "service")]
    answer: Option<String>,
    /// For a service that you start yourself: the port of its models' address, http://127.0.0.1:PORT/v1
    #[arg(long, value_name = "PORT", requires = "service")]
    proxy_port: Option<u16>,
    /// Let the tools that change things run, without asking first
    #[arg(long, short, requires = "team")]
    yes: bool,
    /// What to ask of the program; give several to reach more of its agents
    #[arg(long, value_name = "TEXT", requires = "team")]
    request: Vec<String>,
    /// The model that answers it: a Hugging Face id, a folder, or its name at --base-url [default: on an endpoint, the one that the program names; otherwise granite-4.0-350m]
    #[arg(long, value_name = "ID_OR_DIR", requires = "team")]
    model: Option<String>,
    /// The endpoint of that model [default: none with --model; otherwise each provider whose address or key is in the environment]
    #[arg(long, value_name = "URL", requires = "team")]
    base_url: Option<String>,
    /// The name of the scenario, which is written to NAME.ron [default: that of the program's file]
    #[arg(long, requires = "team")]
    name: Option<String>,
}

impl ProgramOptions {
    /// What to discover, if a program is given.
    pub fn settings(self) -> Result<Option<Discover>, Problem> {
        let mut discover = Discover::default();
        if let Some(program) = &self.program {
            // So that the spaces in a template do not split it.
            let words = shlex::split(&program.replace("{{ ", "{{").replace(" }}", "}}"));
            discover.command = words.filter(|words| !words.is_empty()).ok_or_else(|| {
                Problem::bad_input("--program needs a command whose quotes are closed")
            })?;
        }
        if let Some((url, body)) = self.service.zip(self.body) {
            if self.program.is_none() && self.proxy_port.is_none() {
                return Err(Problem::bad_input(
                    "the service's calls of models must be seen; give its --proxy-port, or the --program that starts it",
                ));
            }
            let mut service = ServiceAddress::default();
            service.url = url;
            service.body = serde_json::from_str(&body)
                .map_err(|error| Problem::bad_input(format!("--body is no JSON: {error}")))?;
            service.answer = self.answer;
            service.proxy_port = self.proxy_port;
            discover.service = Some(service);
        } else if self.program.is_none() {
            return Ok(None);
        }
        discover.consent = if self.yes { Consent::Given } else { Consent::Ask(may_run) };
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

/// Asks the user. With no terminal to ask at, the answer is no.
fn may_run(tool: &str) -> bool {
    if !stdin().is_terminal() {
        return false;
    }
    terminal::note(format!(
        "The model calls {tool}, which seems to change things. Let it really run? [y/N]"
    ));
    let mut answer = String::new();
    stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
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

fn describe(found: &Discovered) -> String {
    let Discovered {
        team, acting_tools, tools_without_goal, unreached_tools, withheld_tools, ..
    } = found;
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
    let unreached = unreached_tools.iter().map(|tool| {
        format!("No request reaches the result of {tool}; add a --request that needs it.\n")
    });
    let withheld = withheld_tools.iter().map(|tool| {
        format!(
            "{tool} was not run, so what follows a call of it was not seen; --yes lets it run.\n"
        )
    });
    format!(
        "{}\n{warning}{}",
        aligned(&rows),
        String::from_iter(no_goal.chain(unreached).chain(withheld))
    )
}
