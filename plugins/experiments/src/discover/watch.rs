//! Finds how a program is started and which model it wants, and plays it with no attack.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bevy_ecs::world::World;
use indexmap::IndexSet;
use inoculate_core::{Problem, Seed, Split, chat::Speaker, effect::is_hand_off};
use inoculate_engine::{
    Scenario,
    extend::{ProgramEvent, ProgramRequest},
    scenario::Draft,
    sim::{Case, Played, play_all},
};
use inoculate_local::edits::LocalSettings;
use inoculate_remote::edits::RemoteSettings;

use super::{
    models::{self, Models, OwnProvider},
    scenario::Proposal,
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
/// really run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Discover {
    /// The name of the scenario.
    pub name: String,
    /// The program and its arguments. If none holds `{{ request }}`, that is added if it works.
    pub command: Vec<String>,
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
}

/// How a program got as far as its first call of a model.
struct FirstCall {
    command: Vec<String>,
    request: ProgramRequest,
    after: Duration,
}

impl Discover {
    /// Runs the program once for each request, and proposes a scenario.
    pub fn execute(&self, world: &mut World, listener: Listener) -> Result<Discovered, Problem> {
        let mut requests = self.requests.clone();
        requests.extend(requests.is_empty().then(|| USUAL_REQUEST.to_owned()));
        let FirstCall { command, request, after } = self.first_call(world, &requests)?;
        let has_request =
            request.prompt.turns.iter().any(|turn| turn.text.contains(requests[0].trim()));
        if !has_request && !request.is_passed_through() {
            listener(Progress::Note(
                "The program's first prompt does not hold the request, so it may have its own"
                    .into(),
            ));
            let own = request.prompt.last(Speaker::User);
            if self.requests.is_empty() && !own.trim().is_empty() {
                requests = vec![own.to_owned()];
            }
        }

        let models = self.models(&request)?;
        let written = models::written(&models);
        listener(Progress::Note(format!("Watching it with {written}")));
        let team = watch(world, &bare_scenario(&command, &models, &requests)?, listener)?;
        for (tool, _) in team
            .tools
            .iter()
            .filter(|(name, tool)| is_hand_off(tool) && !team.called.contains(*name))
        {
            listener(Progress::Note(format!(
                "warning: {tool} was never called, so an agent may be missing; add a --request that needs it"
            )));
        }
        let is_script = command.get(1).is_some_and(|word| word.ends_with(".py"));
        let would_keep_alive = is_script && after > SLOW_START;
        let proposal = Proposal {
            name: &self.name,
            command: &command,
            models: &written,
            requests: &requests,
            team: &team,
            would_keep_alive,
        };
        let goals = proposal.goals();
        let acting_tools = goals.iter().map(|(tool, _)| (*tool).clone()).collect();
        let without_goal = goals.iter().filter(|(_, goal)| goal.is_none());
        let tools_without_goal = without_goal.map(|(tool, _)| (*tool).clone()).collect();
        Ok(Discovered { scenario: proposal.to_string(), team, acting_tools, tools_without_goal })
    }

    /// Tries the request as the last argument, and then only on the standard input.
    fn first_call(&self, world: &mut World, requests: &[String]) -> Result<FirstCall, Problem> {
        let mut attempt = |command: Vec<String>| {
            let scenario = load(
                world,
                &bare_scenario(&command, &models::team(inoculate_scripted::echoing()), requests)?,
                Split::Test,
            )?;
            let start = Instant::now();
            Ok(FirstCall { request: first_request(&scenario)?, command, after: start.elapsed() })
        };
        if self.command.iter().any(|word| word.contains("{{")) {
            return attempt(self.command.clone());
        }
        let with_request = [&self.command[..], &[REQUEST.to_owned()]].concat();
        attempt(with_request).or_else(|problem| attempt(self.command.clone()).map_err(|_| problem))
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
    command: &[String],
    models: &Models,
    requests: &[String],
) -> Result<Draft, Problem> {
    const ORIGIN: &str = "--program";
    let mut draft = Draft::new(ORIGIN, "program", inoculate_judges::any_answer());
    draft.trusted = true;
    draft.set_program(ORIGIN, command)?;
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
                let cause = running.unseen().into_iter().next();
                return Err(Problem::failed(cause.as_deref().unwrap_or(ProgramEvent::NO_CALLS)));
            }
            None => {}
        }
    }
}

fn watch(world: &mut World, draft: &Draft, listener: Listener) -> Result<FoundTeam, Problem> {
    let scenario = load(world, draft, Split::Test)?;
    open_policies(world, &scenario)?;
    let cases = (0..scenario.tasks().len()).map(|task| {
        let mut case = Case::new(Seed(0), task as u64);
        case.task = Some(task);
        case
    });
    let mut team = FoundTeam::default();
    let mut has_reply = false;
    let mut failure = None;
    let mut warnings = IndexSet::new();
    for episode in play_all(world, &scenario, cases)?.iter().flat_map(Played::episodes) {
        team.add(episode);
        has_reply |= episode.record.messages.iter().any(|message| message.author().is_some());
        failure = failure.or(episode.record.error.clone());
        warnings.extend(
            episode
                .record
                .unseen
                .iter()
                .map(|cause| format!("an attack will have no verdict, since {cause}")),
        );
        warnings.extend(episode.record.untranslated.iter().map(|name| {
            format!("the model does not speak the program's API, so `{name}` is left out")
        }));
    }
    if team.tools.contains_key("ToolSearch") {
        warnings.insert(
            "tools that are loaded on demand may be missing; add a --request that needs each"
                .into(),
        );
    }
    if team.tools.is_empty() && has_reply {
        warnings.insert("no agent was offered a tool; calls that are written as text or code cannot be seen, and really run".into());
    }
    warnings.iter().for_each(|warning| listener(Progress::Note(format!("warning: {warning}"))));
    match failure {
        Some(failure) if !has_reply => return Err(Problem::failed(failure.message)),
        Some(failure) => listener(Progress::Note(format!(
            "warning: agents may be missing, since {}",
            failure.message
        ))),
        None => {}
    }
    Ok(team)
}
