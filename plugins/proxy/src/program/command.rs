//! Starts the program for an episode, with a key of that episode's own.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::OnceLock,
    time::Duration,
};

use inoculate_engine::{
    Problem,
    config::Template,
    extend::{ProgramStart, RunningProgram, TeamProgram},
};
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    environment::{fresh_key, key_variables, point_at_proxy},
    running::Running,
    settings::Settings,
    worker::{Job, Pool, Worker},
};
use crate::{client::Client, server::Server};

pub struct Command {
    settings: Settings,
    pool: Pool,
    proxy: OnceLock<Result<Server, Problem>>,
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Settings::deserialize(deserializer)?;
        if settings.keep_alive && !settings.command.is_python_script() {
            return Err(D::Error::custom(
                "`keep_alive` needs a command such as `python3 SCRIPT.py` or `python3 -m MODULE`",
            ));
        }
        Ok(Self { settings, pool: Pool::default(), proxy: OnceLock::new() })
    }
}

impl Command {
    fn proxy(&self) -> Result<&Server, Problem> {
        let bind = || Server::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let failed = |error| Problem::failed(format!("the proxy cannot listen: {error}"));
        self.proxy.get_or_init(|| bind().map_err(failed)).as_ref().map_err(Problem::clone)
    }

    fn job(&self, start: &ProgramStart, key: &str) -> Result<Job, Problem> {
        let vars = start.vars();
        let fill = |template: &Template| template.render(&vars).map(|text| text.to_string());
        let own = self.settings.env.iter().map(|(name, value)| Ok((name.clone(), fill(value)?)));
        Ok(Job {
            arguments: self
                .settings
                .command
                .arguments
                .iter()
                .map(fill)
                .collect::<Result<_, _>>()?,
            env: own.collect::<Result<_, Problem>>()?,
            keys: key_variables(key).collect(),
            input: self.settings.input.as_ref().map_or(Ok(start.task.prompt.to_string()), fill)?,
            token: fresh_key()?,
        })
    }
}

impl TeamProgram for Command {
    fn start(&self, start: &ProgramStart) -> Result<Box<dyn RunningProgram>, Problem> {
        let (proxy, key, (client, requests)) =
            (self.proxy()?, fresh_key()?, Client::new("inoculate"));
        let (mut command, job) =
            (self.settings.command.line.without_arguments()?, self.job(start, &key)?);
        point_at_proxy(&mut command, proxy.address(), &start.key_variables);
        let _admission = proxy.admit(Some(key), client);
        let worker = match self.settings.keep_alive {
            true => self.pool.run(command, job)?,
            false => Worker::run(command, job)?,
        };
        Ok(Box::new(Running {
            worker: Some(worker),
            pool: self.pool.clone(),
            requests,
            replies: Vec::new(),
            max_calls: self.settings.calls(),
            timeout: self.settings.timeout(),
            worked: Duration::ZERO,
            _admission,
        }))
    }

    fn capacity(&self) -> usize {
        self.settings.workers()
    }
}
