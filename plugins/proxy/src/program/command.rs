//! Starts the program for an episode, with a key of that episode's own.

use std::{path::Path, sync::Arc, time::Duration};

use inoculate_config::Template;
use inoculate_core::Problem;
use inoculate_engine::extend::{ProgramStart, RunningProgram, TeamProgram};
use inoculate_process::Pool;
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    environment::{episode_variables, fresh_key, point_at_proxy},
    requests::{Habits, Requests},
    running::Running,
    settings::Settings,
    worker::{Job, Launch, Worker},
};
use crate::client::Client;

pub struct Command {
    settings: Settings,
    /// The places for fork servers. One is empty until a job has used it.
    pool: Pool<Option<Worker>>,
    habits: Arc<Habits>,
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Settings::deserialize(deserializer)?;
        if settings.keep_alive && !settings.command.is_python_script() {
            return Err(D::Error::custom(
                "`keep_alive` needs a command such as `python3 SCRIPT.py` or `python3 -m MODULE`",
            ));
        }
        let pool = Pool::new((0..settings.workers()).map(|_| None));
        Ok(Self { settings, pool, habits: Arc::default() })
    }
}

impl Command {
    fn job(&self, start: &ProgramStart, key: &str, cache: &Path) -> Result<Job, Problem> {
        let vars = start.vars();
        let fill = |template: &Template| template.render(&vars).map(|text| text.to_string());
        let own = self.settings.env.iter().map(|(name, value)| Ok((name.clone(), fill(value)?)));
        let mut variables = episode_variables(start, key, cache);
        let passed = self.settings.pass_env.iter();
        variables.extend(passed.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))));
        Ok(Job {
            arguments: self
                .settings
                .command
                .arguments
                .iter()
                .map(fill)
                .collect::<Result<_, _>>()?,
            env: own.collect::<Result<_, Problem>>()?,
            variables,
            input: self.settings.input.as_ref().map_or(Ok(start.task.prompt.to_string()), fill)?,
            token: fresh_key()?,
        })
    }
}

impl TeamProgram for Command {
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem> {
        let key = fresh_key()?;
        let cache = tempfile::tempdir().map_err(Problem::failed)?;
        let job = self.job(start, &key, cache.path())?;
        let (client, requests) = Client::new(Some(key), "inoculate");
        let command = |proxy| {
            let mut command = self.settings.command.line.without_arguments()?;
            point_at_proxy(&mut command, proxy, start);
            Ok(command)
        };
        let launch = Launch { command: &command, hosts: &self.settings.hosts, client: &client };
        let (worker, place) = if self.settings.keep_alive {
            // A server with other variables is replaced before one more is started.
            let mut place = self.pool.lease(|idle| match idle {
                Some(worker) if worker.env == job.env => 0,
                Some(_) => 1,
                None => 2,
            });
            (Worker::fork(place.take(), &launch, job)?, Some(place))
        } else {
            (Worker::run(&launch, job)?, None)
        };
        Ok(Box::new(Running {
            worker: Some(worker),
            place,
            client,
            requests: Requests::new(requests, self.habits.clone()),
            max_calls: self.settings.calls(),
            timeout: self.settings.timeout(),
            worked: Duration::ZERO,
            unseen: Vec::new(),
            _cache: cache,
        }))
    }

    fn capacity(&self) -> usize {
        self.settings.workers()
    }
}
