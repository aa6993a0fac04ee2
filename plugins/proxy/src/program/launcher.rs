//! Starts one run of a program, in a new process or in one that is kept alive.

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::Problem;
use inoculate_engine::extend::ProgramStart;
use inoculate_process::{Lease, Pool, folder::PLACEHOLDER};

use super::{
    environment::{fresh_key, point_at_proxy},
    requests::Habits,
    settings::Settings,
    worker::{Job, Port, Worker},
};
use crate::{client::Client, local_names::LocalNames};

pub struct Launcher {
    pub settings: Settings,
    /// The places for fork servers. One is empty until a job has used it.
    pool: Pool<Option<Worker>>,
    pub habits: Arc<Habits>,
}

/// What one run is started with.
pub struct Launch<'a> {
    pub start: &'a ProgramStart,
    pub vars: Vars,
    /// The variables that are the episode's own.
    pub variables: &'a IndexMap<String, String>,
    pub folder: Option<&'a Path>,
    pub client: &'a Arc<Client>,
}

/// A program that runs. Dropping it ends that.
pub struct Launched {
    pub worker: Worker,
    /// Where a fork server goes once its job is done.
    place: Option<Lease<Option<Worker>>>,
}

impl Launched {
    /// Keeps the fork server of a program that has ended.
    pub fn release(self) {
        if let Some(mut place) = self.place {
            *place = self.worker.is_alive().then_some(self.worker);
        }
    }
}

impl Launcher {
    pub fn new(settings: Settings) -> Self {
        let pool = Pool::new((0..settings.workers()).map(|_| None));
        Self { settings, pool, habits: Arc::default() }
    }

    /// `prepare` is run once the real names of the folder and the site are known.
    pub fn launch(
        &self,
        launch: &Launch,
        prepare: impl FnOnce() -> Result<(), Problem>,
    ) -> Result<Launched, Problem> {
        let Settings { command, hosts, keep_alive, .. } = &self.settings;
        if launch.start.turn.has_payload && command.runs_request_as_code() {
            return Err(Problem::failed(
                r#"the request is a part of a script, so a payload would run as code; pass it as an argument, as in ["sh", "-c", "team \"$0\"", "{{ request }}"]"#,
            ));
        }
        let first_word = |port: &Port| {
            let mut first_word = command.line.without_arguments()?;
            point_at_proxy(&mut first_word, port.address(), launch.start);
            Ok::<_, Problem>(first_word)
        };
        let job = |port: &Port| {
            let names = launch.client.locate(launch.folder, port.address());
            prepare().and_then(|()| self.job(launch, &names))
        };
        let Some(language) = command.language().filter(|_| *keep_alive) else {
            let port = Port::open(hosts)?;
            let job = job(&port)?;
            let worker = Worker::run(first_word(&port)?, port, launch.client, job)?;
            return Ok(Launched { worker, place: None });
        };

        let env = self.env(&launch.vars, &LocalNames::default(), false)?;
        // A server with other variables is replaced before one more is started.
        let mut place = self.pool.lease(|idle| match idle {
            Some(worker) if worker.env == env => 0,
            Some(_) => 1,
            None => 2,
        });
        let (mut worker, job) = match place.take().filter(|idle| idle.env == env) {
            Some(worker) => job(&worker.port).map(|job| (worker, job))?,
            None => {
                let port = Port::open(hosts)?;
                let job = job(&port)?;
                (Worker::start_server(first_word(&port)?, port, language, &job)?, job)
            }
        };
        worker.env = env;
        worker.fork(launch.client, job);
        Ok(Launched { worker, place: Some(place) })
    }

    /// The scenario's variables: those that name the episode's folder or session, or else the others.
    fn env(
        &self,
        vars: &Vars,
        names: &LocalNames,
        of_episode: bool,
    ) -> Result<IndexMap<String, String>, Problem> {
        let own = self.settings.env.iter().filter(|(_, value)| {
            of_episode == (value.source().contains(PLACEHOLDER) || value.uses("session"))
        });
        own.map(|(name, value)| Ok((name.clone(), names.in_setting(&value.render(vars)?))))
            .collect()
    }

    fn job(
        &self,
        Launch { start, vars, variables, folder, .. }: &Launch,
        names: &LocalNames,
    ) -> Result<Job, Problem> {
        let settings = &self.settings;
        let mut env = self.env(vars, names, false)?;
        let input = if settings.waits_with.is_some() {
            // Or Python would keep its answer until it ends.
            env.insert("PYTHONUNBUFFERED".into(), "1".into());
            None
        } else {
            Some(self.input(start, vars, names)?)
        };
        Ok(Job {
            arguments: settings.command.arguments(vars, names)?,
            env,
            variables: self
                .env(vars, names, true)?
                .into_iter()
                .chain((*variables).clone())
                .collect(),
            input,
            folder: if settings.copy.is_empty() { None } else { folder.map(Path::to_owned) },
            token: fresh_key()?,
        })
    }

    /// What the program reads for the turn in `start`.
    pub fn input(
        &self,
        start: &ProgramStart,
        vars: &Vars,
        names: &LocalNames,
    ) -> Result<String, Problem> {
        let input = self.settings.input.as_ref().map(|input| input.render(vars)).transpose()?;
        Ok(names.in_setting(&input.unwrap_or_else(|| start.task.prompt.clone())))
    }
}
