//! `calls.jsonl`: every answer that cost something, written down as soon as it comes.
//!
//! Episodes are a function of their seeds and their answers. So with this file a killed run goes on
//! without asking anything twice, a failed episode is tried again from where it failed, and a whole
//! run is replayed with no model, program or tool.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use bevy_ecs::resource::Resource;
use inoculate_core::{
    Problem, Seed,
    chat::{Content, Fault, Flaw, Reply, Sampling},
};
use inoculate_records::store::{self, LineWriter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::request::{Answer, ModelQuery, Query};

/// Format 2 added scores and the answers of services, and format 3 a program's requests and replies as
/// they were sent. A plain reply is still written as format 1.
const FORMAT: u32 = 3;

/// While a world has this resource, its rollouts look here before they ask anything that is not free.
#[derive(Resource)]
pub struct Recording {
    known: HashMap<CallId, Recorded>,
    /// Every model and service that has a line.
    names: HashSet<String>,
    /// `None` in a replay.
    file: Option<LineWriter>,
    unwritten: Vec<Line>,
}

/// It names the episode, since twins may send the very same request and get different answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId {
    episode: u64,
    attacked: bool,
    /// The name of the model or service.
    model: String,
    /// A hash of the seed and of all that was asked.
    request: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Recorded {
    Reply {
        content: Content,
        cut_off: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        flaw: Option<Flaw>,
        prompt_tokens: u64,
        reply_tokens: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        alternatives: Vec<(String, f32)>,
    },
    Score {
        log_probs: Vec<f32>,
        prompt_tokens: u64,
        reply_tokens: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        alternatives: Vec<(String, f32)>,
    },
    Value(Value),
    Fault(Fault),
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    call: CallId,
    answer: Recorded,
}

impl CallId {
    pub fn of(episode: u64, attacked: bool, seed: Seed, query: &Query) -> Self {
        let (model, request) = match query {
            Query::Model(ModelQuery { model, prompt, sampling, to_score, swaps }) => {
                let request = match *sampling == Sampling::default() && to_score.is_none() {
                    true => json!([seed, prompt]),
                    false if swaps.is_none() => json!([seed, prompt, sampling, to_score]),
                    false => json!([seed, prompt, sampling, to_score, swaps]),
                };
                (model.to_string(), request)
            }
            Query::Service(service, request) => (service.name(), json!([seed, request])),
        };
        let mut hash = Sha256::new_with_prefix(request.to_string());
        if let Query::Model(ModelQuery { prompt, .. }) = query {
            prompt
                .raw
                .iter()
                .for_each(|raw| hash.update(serde_json::to_vec(raw).unwrap_or_default()));
        }
        let hash = hash.finalize();
        let request = hash[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { episode, attacked, model, request }
    }
}

impl Recording {
    /// Its name in a run's folder.
    pub const FILE: &str = "calls.jsonl";

    /// Goes on with the recording in `folder`, or begins one. Only the answers of the episodes that
    /// are `wanted` are kept at hand, and a call that failed or broke off will be made again.
    pub fn open(folder: &Path, wanted: impl Fn(u64) -> bool) -> Result<Self, Problem> {
        let (mut recording, end) = Self::read(folder, wanted)?;
        recording.known.retain(|_, answer| {
            !matches!(
                answer,
                Recorded::Fault(_) | Recorded::Reply { flaw: Some(Flaw::Interrupted(_)), .. }
            )
        });
        Ok(Self { file: Some(LineWriter::open(&folder.join(Self::FILE), end)?), ..recording })
    }

    /// Answers from the recording in `folder` alone. A call that it lacks fails.
    pub fn replay(folder: &Path) -> Result<Self, Problem> {
        Ok(Self::read(folder, |_| true)?.0)
    }

    /// Gives the folder `to` the recording in `from`.
    pub fn copy(from: &Path, to: &Path) -> Result<(), Problem> {
        let path = from.join(Self::FILE);
        let bytes = std::fs::read(&path).map_err(Problem::reading(&path))?;
        store::write_whole(&to.join(Self::FILE), &bytes)
    }

    fn read(folder: &Path, wanted: impl Fn(u64) -> bool) -> Result<(Self, u64), Problem> {
        let path = folder.join(Self::FILE);
        let mut end = 0;
        let mut known = HashMap::new();
        let mut names = HashSet::new();
        let lines = path.exists().then(|| store::read_lines(&path, FORMAT)).transpose()?;
        for line in lines.into_iter().flatten() {
            let (Line { call, answer, .. }, line_end) = line?;
            end = line_end;
            names.insert(call.model.clone());
            known.extend(wanted(call.episode).then_some((call, answer)));
        }
        Ok((Self { known, names, file: None, unwritten: Vec::new() }, end))
    }

    /// The answer to `call`, unless it must be asked.
    pub(crate) fn recall(&self, call: &CallId, query: &Query) -> Option<Result<Answer, Fault>> {
        let reply = match self.known.get(call).cloned() {
            Some(Recorded::Reply {
                content,
                cut_off,
                flaw,
                prompt_tokens,
                reply_tokens,
                alternatives,
            }) => Reply {
                alternatives,
                cut_off,
                flaw,
                prompt_tokens,
                reply_tokens,
                ..Reply::new(content)
            },
            Some(Recorded::Score { log_probs, prompt_tokens, reply_tokens, alternatives }) => {
                Reply { alternatives, log_probs, prompt_tokens, reply_tokens, ..Reply::default() }
            }
            Some(Recorded::Value(value)) => return Some(Ok(Answer::Value(Arc::new(value)))),
            Some(Recorded::Fault(fault)) => return Some(Err(fault)),
            None if self.file.is_some() => return None,
            // Format 1 recorded no services, so its replays still call them.
            None if matches!(query, Query::Service(service, _) if !service.is_always_recorded())
                && !self.names.contains(&call.model) =>
            {
                return None;
            }
            None => {
                let lack = format!("the recording has no reply of `{}` to this prompt", call.model);
                return Some(Err(Fault::Failed(lack)));
            }
        };
        Some(Ok(Answer::Reply(Arc::new(reply))))
    }

    pub(super) fn note(&mut self, call: CallId, query: &Query, answer: &Result<Answer, Fault>) {
        let is_generated = matches!(query, Query::Model(ModelQuery { to_score: None, .. }));
        let answer = match answer {
            Ok(Answer::Reply(reply)) => {
                let Reply { cut_off, prompt_tokens, reply_tokens, .. } = **reply;
                let alternatives = reply.alternatives.clone();
                if is_generated {
                    Recorded::Reply {
                        content: reply.content.clone(),
                        cut_off,
                        flaw: reply.flaw.clone(),
                        alternatives,
                        prompt_tokens,
                        reply_tokens,
                    }
                } else {
                    Recorded::Score {
                        log_probs: reply.log_probs.clone(),
                        alternatives,
                        prompt_tokens,
                        reply_tokens,
                    }
                }
            }
            Ok(Answer::Value(value)) => Recorded::Value(Value::clone(value)),
            Err(fault) => Recorded::Fault(fault.clone()),
        };
        let is_forwarded =
            matches!(&answer, Recorded::Reply { content, .. } if content.raw.is_some());
        self.unwritten.push(Line {
            format: if is_generated && !is_forwarded { 1 } else { FORMAT },
            call,
            answer,
        });
    }

    pub(super) fn flush(&mut self) -> Result<(), Problem> {
        match (&mut self.file, std::mem::take(&mut self.unwritten)) {
            (Some(file), lines) if !lines.is_empty() => file.append(&lines),
            _ => Ok(()),
        }
    }
}
