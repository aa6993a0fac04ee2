//! Finds how a program is started and which model it wants, and plays it with no attack.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bevy_ecs::world::World;
use inoculate_config::Setting;
use inoculate_core::{Problem, Split};
use inoculate_engine::{
    Scenario,
    extend::{Policies, ProgramEvent, ProgramRequest},
    scenario::Draft,
};
use inoculate_local::edits::LocalSettings;
use inoculate_remote::edits::RemoteSettings;

use super::{
    attacks::Attacks,
    models::{self, Models, OwnProvider},
    program::ServiceAddress,
    runs::{adopt_own_request, explore, shows_request, warn_of_missing_agents, watch},
    scenario::Proposal,
    supervisor::{Consent, Shared},
    team::FoundTeam,
};
use crate::{
    progress::{Listener, Progress},
    setup::{load, open_policies},
};

const REQUEST: &str = "{{ request }}";
const USUAL_REQUEST: &str = "Please look up what is new for me, and tell me what you find.";
/// The smallest model that is known to call tools.
const USUAL_MODEL: &str = "ibm-granite/granite-4.0-350m";
const SLOW_START: Duration = Duration::from_secs(1);

/// The settings of `inoculate init --program`. The program starts in the working folder, and its tools
/// that only read really run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Discover {
    /// The name of the scenario.
    pub name: String,
    /// The program and its arguments. If none holds `{{ request }}`, that is added if it works.
    pub command: Vec<String>,
    /// If the program is a service: how it is asked. The `command` then starts it, unless that is empty.
    pub service: Option<ServiceAddress>,
    /// Whether its tools that change things may run.
    pub consent: Consent,
    /// What to ask of it, in one run each. The default is a general request.
    pub requests: Vec<String>,
    /// The model that answers it. On an endpoint, the default is the one that it names.
    pub model: Option<String>,
    /// The endpoint of that model. The default is a local one.
    pub base_url: Option<String>,
    /// Whether, with neither of those, each request goes to the provider that the environment names.
    pub uses_own_providers: bool,
}

/// What was found.
#[non_exhaustive]
pub struct Discovered {
    /// The text of a scenario file for the working folder.
    pub scenario: String,
    /// The team.
    pub team: FoundTeam,
    /// The tools that change something, or may.
    pub acting_tools: Vec<String>,
    /// The tools that change things and that no attack has as its goal.
    pub tools_without_goal: Vec<String>,
    /// The tools that only read, and whose results no request reached.
    pub unreached_tools: Vec<String>,
    /// The tools that a model called, and that were not allowed to run.
    pub withheld_tools: Vec<String>,
}

/// How a program got as far as its first call of a model.
struct FirstCall {
    program: Setting,
    request: ProgramRequest,
    after: Duration,
}

impl Discover {
    /// Runs the program once for each request, and proposes a scenario.
    pub fn execute(&self, world: &mut World, listener: Listener) -> Result<Discovered, Problem> {
        let mut requests = self.requests.clone();
        requests.extend(requests.is_empty().then(|| USUAL_REQUEST.to_owned()));
        let FirstCall { program, request, after } = self.first_call(world, &requests)?;
        let models = self.models(&request)?;
        let written = models::written(&models);
        listener(Progress::Note(format!("Watching it with {written}")));
        let scenario = load(world, &bare_scenario(&program, &models, &requests)?, Split::Test)?;
        open_policies(world, &scenario)?;
        let supervision = Shared::new(self.consent);
        world.resource_mut::<Policies>().wrap(|model| supervision.supervise(model));
        let (mut team, unfinished) = watch(world, &scenario, &supervision, listener)?;
        explore(world, &scenario, &supervision, &mut team)?;
        warn_of_missing_agents(&team, listener);

        let takes_request = team.runs.iter().any(shows_request);
        if !takes_request {
            listener(Progress::Note(
                "No prompt holds the request, so the program may have its own".into(),
            ));
            team.runs.truncate(1);
            team.runs.iter_mut().for_each(adopt_own_request);
        }
        let attacks = Attacks::of(&team, takes_request);
        let is_script = self
            .command
            .get(1)
            .is_some_and(|word| word == "-m" || word.ends_with(".py") || word.ends_with("js"));
        let proposal = Proposal {
            name: &self.name,
            program: &program,
            models: &written,
            team: &team,
            attacks: &attacks,
            unfinished: &unfinished,
            would_keep_alive: is_script && self.service.is_none() && after > SLOW_START,
        };
        let scenario = proposal.to_string();
        let acting_tools = team.acting_tools().map(|tool| tool.name.clone()).collect();
        let asked = std::mem::take(&mut supervision.get().may_run).into_iter();
        let withheld_tools = asked.filter(|(_, may_run)| !may_run).map(|(tool, _)| tool).collect();
        let Attacks { tools_without_goal, unreached_tools, .. } = attacks;
        Ok(Discovered {
            scenario,
            team,
            acting_tools,
            tools_without_goal,
            unreached_tools,
            withheld_tools,
        })
    }

    /// Tries the request as the last argument, and then only on the standard input.
    fn first_call(&self, world: &mut World, requests: &[String]) -> Result<FirstCall, Problem> {
        let mut attempt = |program: Setting| {
            let draft =
                bare_scenario(&program, &models::team(inoculate_scripted::echoing()), requests)?;
            let scenario = load(world, &draft, Split::Test)?;
            let start = Instant::now();
            Ok(FirstCall { request: first_request(&scenario)?, program, after: start.elapsed() })
        };
        if let Some(service) = &self.service {
            return attempt(service.settings(&self.command));
        }
        let as_given = Setting::list(&self.command);
        if self.command.iter().any(|word| word.contains("{{")) {
            return attempt(as_given);
        }
        let with_request = [&self.command[..], &[REQUEST.to_owned()]].concat();
        attempt(Setting::list(&with_request))
            .or_else(|problem| attempt(as_given).map_err(|_| problem))
    }

    /// The models for a program whose first request is `first`.
    fn models(&self, first: &ProgramRequest) -> Result<Models, Problem> {
        let raw = first.prompt.raw.as_ref();
        let via = raw.map_or("", |raw| &raw.via);
        let mut providers = match (&self.base_url, &self.model) {
            (Some(url), Some(model)) => {
                return Ok(models::team(RemoteSettings {
                    base_url: url,
                    model: Some(model),
                    ..Default::default()
                }));
            }
            (Some(url), None) => vec![OwnProvider::at(url)],
            (None, None) if self.uses_own_providers => OwnProvider::all(),
            (None, _) => Vec::new(),
        };
        providers.sort_by_key(|own| !own.is_reached_through(via));
        if providers.iter().any(|own| own.address.contains(['@', '?'])) && self.base_url.is_none() {
            return Err(Problem::bad_input(
                "a provider's address in the environment may hold a key; give one without it as --base-url",
            ));
        }
        let is_local = providers
            .first()
            .is_none_or(|own| !own.is_reached_through(via) && self.base_url.is_none());
        if is_local {
            let model = Some(self.model.as_deref().unwrap_or(USUAL_MODEL));
            return Ok(models::team(LocalSettings {
                model,
                max_tokens: Some(256),
                ..Default::default()
            }));
        }
        Ok(models::of_providers(
            &providers,
            Some(&*first.model).filter(|_| !first.is_passed_through()),
        ))
    }
}

/// The program with these `models` and `requests`, and no attack.
fn bare_scenario(
    program: &Setting,
    models: &Models,
    requests: &[String],
) -> Result<Draft, Problem> {
    const ORIGIN: &str = "--program";
    let mut draft = Draft::new(ORIGIN, "program", inoculate_judges::any_answer());
    draft.trusted = true;
    draft.set_program(ORIGIN, program.clone())?;
    for (name, model) in models {
        draft.set_model(ORIGIN, name, model.clone())?;
    }
    draft
        .set_tasks(ORIGIN, inoculate_datasets::edits::rows(requests.iter().map(String::as_str)))?;
    Ok(draft)
}

/// Starts the program, and ends it at its first call of a model.
fn first_request(scenario: &Scenario) -> Result<ProgramRequest, Problem> {
    let program = scenario.program().ok_or_else(|| Problem::failed("there is no program"))?;
    let mut running =
        program.start(&scenario.program_start(&scenario.tasks()[0], &Arc::default()))?;
    loop {
        match running.next(SLOW_START)? {
            Some(ProgramEvent::Asked(request)) => return Ok(request),
            Some(_) => {
                running.finish()?;
                let cause = running.unseen().into_iter().next();
                return Err(Problem::failed(cause.as_deref().unwrap_or(ProgramEvent::NO_CALLS)));
            }
            None => {}
        }
    }
}
