//! A program in the middle of its episode.

use std::{
    env,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::{Problem, chat::Reply};
use inoculate_engine::extend::{
    Effects, ProgramEvent, ProgramRequest, ProgramStart, RunningProgram, UserTurn,
};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    calls::ModelCalls,
    environment::{episode_variables, fresh_key, fresh_session},
    launcher::{Launch, Launched, Launcher},
    mcp_tap::McpTap,
    output::split_at_prompts,
    surroundings::Surroundings,
    worker::Progress,
    workspace::Workspace,
};

/// How long a program that reads lines may take to end, once its input is closed.
const TO_END: Duration = Duration::from_secs(2);

pub struct Running {
    /// `None` once the program has ended. It is first, so that it ends before its folder is removed.
    launched: Option<Launched>,
    launcher: Arc<Launcher>,
    /// With the turn that is being answered.
    start: ProgramStart,
    session: String,
    calls: ModelCalls,
    /// The variables that are the episode's own.
    variables: IndexMap<String, String>,
    /// A line that is sent once the program has first asked for one.
    unsent: Option<String>,
    /// The prompt of a program that has asked for a second line, though it has no `waits_with`.
    unexpected_prompt: Option<String>,
    surroundings: Surroundings,
    workspace: Option<Workspace>,
    tap: Option<McpTap>,
    unseen: Vec<String>,
    /// Where its clients may keep replies.
    _cache: TempDir,
}

impl Running {
    pub fn start(launcher: &Arc<Launcher>, start: &ProgramStart) -> Result<Self, Problem> {
        let settings = &launcher.settings;
        let key = fresh_key()?;
        let cache = tempfile::tempdir().map_err(Problem::failed)?;
        let mut variables = episode_variables(start, &key, cache.path());
        let passed = settings.pass_env.iter();
        variables.extend(passed.filter_map(|name| Some((name.clone(), env::var(name).ok()?))));
        let calls = ModelCalls::new(Some(key), &launcher.habits, settings.limits());
        let session = fresh_session()?;
        let vars = start.vars().with_value("session", &*session);

        let tap = (!settings.mcp.is_empty())
            .then(|| McpTap::new(&settings.mcp, &calls.client))
            .transpose()?;
        if let Some(tap) = &tap {
            let own = settings.env.get("PATH").map(|path| path.render(&vars)).transpose()?;
            variables
                .insert("PATH".into(), tap.search_path(own.map(|own| own.to_string()).as_ref()));
        }
        let workspace = || {
            Workspace::new(
                &start.state["files"],
                &settings.command.line.locate()?.1,
                &settings.copy,
            )
        };
        let mut running = Self {
            launched: None,
            launcher: launcher.clone(),
            start: start.clone(),
            session,
            surroundings: Surroundings::new(&calls.client, &start.state, vars),
            calls,
            variables,
            unsent: None,
            unexpected_prompt: None,
            workspace: settings.has_folder().then(workspace).transpose()?,
            tap,
            unseen: Vec::new(),
            _cache: cache,
        };
        running.take_turn().map(|()| running)
    }

    fn vars(&self) -> Vars {
        self.start.vars().with_value("session", &*self.session)
    }

    /// Gives the program the current turn, and starts it if it is not waiting for that.
    fn take_turn(&mut self) -> Result<(), Problem> {
        let settings = &self.launcher.settings;
        let is_new = self.launched.is_none();
        if is_new {
            let launch = Launch {
                start: &self.start,
                vars: self.vars(),
                variables: &self.variables,
                folder: self.workspace.as_ref().map(Workspace::path),
                client: &self.calls.client,
            };
            let begin = || self.surroundings.begin(settings.surroundings());
            self.launched = Some(self.launcher.launch(&launch, begin)?);
        }
        if let Some((prompt, launched)) = settings.waits_with.as_ref().zip(self.launched.as_ref()) {
            let line =
                self.launcher.input(&self.start, &self.vars(), &self.calls.client.names())?;
            if is_new && !prompt.trim().is_empty() {
                self.unsent = Some(line);
            } else {
                launched.worker.send_line(line);
            }
        }
        Ok(())
    }

    /// Lets a program that waits for a line come to its end, so that it has written all that it will.
    fn end_session(&mut self) {
        let Some(mut launched) = self.launched.take() else { return };
        launched.worker.close_input();
        let began = Instant::now();
        let mut progress = Ok(None);
        while matches!(progress, Ok(None)) && began.elapsed() < TO_END {
            std::thread::sleep(Duration::from_millis(1));
            progress = launched.worker.poll(None);
        }
        self.unseen.extend(launched.worker.take_unseen());
        if matches!(progress, Ok(Some(_))) {
            launched.release();
        }
    }
}

impl RunningProgram for Running {
    fn next(&mut self, wait: Duration) -> Result<Option<ProgramEvent>, Problem> {
        let mut launched =
            self.launched.take().ok_or_else(|| Problem::failed("the program has ended"))?;
        let worker = &mut launched.worker;
        let prompt = self.launcher.settings.waits_with.as_deref();
        let mut has_ended = false;
        let event = self.calls.next(wait, || {
            self.tap.iter_mut().for_each(McpTap::accept);
            match worker.poll(prompt)? {
                None => Ok(None),
                Some(Progress::Prompted(answer)) => match self.unsent.take() {
                    Some(line) => {
                        worker.send_line(line);
                        Ok(None)
                    }
                    None => Ok(Some(answer)),
                },
                Some(Progress::Ended(output, status)) => {
                    has_ended = true;
                    match status {
                        Ok(()) => Ok(Some(output)),
                        Err(_) if prompt.is_none() && worker.ran_out_of_input() => {
                            let (prompt, answer) = split_at_prompts(&output);
                            self.unexpected_prompt =
                                Some(if prompt.is_empty() { "\n" } else { prompt }.into());
                            Ok(Some(answer.to_owned()))
                        }
                        Err(status) => Err(format!("failed with {status}")),
                    }
                }
            }
        });
        if has_ended || event.is_err() {
            self.unseen.extend(worker.take_unseen());
        }
        let event = event.map_err(|what| {
            let causes = self.calls.client.refusals().into_iter().chain(self.unseen.drain(..));
            let unasked = self.unsent.as_ref().map(|_| "it never printed its `waits_with`".into());
            let cause = causes.min().or(unasked).map(|cause| format!(" ({cause})"));
            worker.explain(&(what + &cause.unwrap_or_default()))
        })?;
        if has_ended {
            launched.release();
        } else {
            self.launched = Some(launched);
        }
        Ok(event)
    }

    fn next_at_once(&mut self) -> Option<ProgramRequest> {
        self.calls.next_at_once()
    }

    fn reply(&mut self, number: usize, reply: &Reply) {
        self.calls.reply(number, reply);
    }

    fn say(&mut self, turn: &UserTurn) -> Result<(), Problem> {
        if turn.starts_session {
            self.end_session();
            self.session = fresh_session()?;
        } else if let Some(prompt) = &self.unexpected_prompt {
            return Err(Problem::failed(format!(
                "the program reads turn after turn; give it `waits_with: {prompt:?}`, or it forgets the earlier ones"
            )));
        }
        self.start = self.start.clone().with_turn(turn.clone());
        self.take_turn()
    }

    fn finish(&mut self) -> Result<Option<Effects>, Problem> {
        self.end_session();
        self.unseen.extend(self.calls.unseen());
        let mut effects = self.surroundings.effects(self.launcher.settings.surroundings())?;
        if let Some((effects, workspace)) = effects.as_mut().zip(self.workspace.as_ref()) {
            let files = Value::from(workspace.files(&mut self.unseen)?).to_string();
            let files = serde_json::from_str(&self.calls.client.names().to_fixed(files));
            effects.after["files"] = files.map_err(Problem::failed)?;
        }
        Ok(effects)
    }

    fn unseen(&mut self) -> Vec<String> {
        // In a fixed order, since threads race.
        self.unseen.sort();
        std::mem::take(&mut self.unseen)
    }
}
