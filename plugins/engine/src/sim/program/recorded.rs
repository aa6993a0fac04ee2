//! What a program has done, as a recording holds it.

use std::{collections::VecDeque, sync::Arc};

use inoculate_core::{Problem, chat::RawRequest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::delta::Delta;
use crate::hooks::{Effects, ProgramRequest};

/// How many requests a later one may be a delta of.
const RECENT: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recorded {
    /// One whole request, as format 2 has them.
    Asked(Box<ProgramRequest>),
    /// An answer of an episode in which the proxy saw everything.
    Answered(String),
    /// The requests that wait, each as a delta of the one that came so many before.
    Requests(Vec<(usize, Delta)>),
    Ended {
        answer: String,
        unseen: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        effects: Option<Effects>,
    },
    /// Started again, it did not repeat its recorded requests.
    NotRepeated,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredRequest {
    Raw { agent: Option<String>, session: Option<usize>, request: Arc<RawRequest> },
    Prompt(ProgramRequest),
}

fn stored(request: &ProgramRequest) -> Value {
    match &request.prompt.raw {
        Some(raw) => {
            json!({"raw": {"agent": request.agent, "session": request.session, "request": raw}})
        }
        None => json!({"prompt": request}),
    }
}

/// The latest requests of an episode, newest first, each with its stored form.
#[derive(Clone, Default)]
pub struct RecentRequests(VecDeque<(Arc<ProgramRequest>, Arc<Value>)>);

impl RecentRequests {
    pub fn encode(&self, request: &ProgramRequest) -> (usize, Delta) {
        let likeness = |(_, (earlier, _)): &(usize, &(Arc<ProgramRequest>, _))| {
            let one = &earlier.prompt;
            let other = &request.prompt;
            let same =
                one.turns.iter().zip(&other.turns).filter(|(one, other)| one.text == other.text);
            same.count() + usize::from(one.tools.len() == other.tools.len())
        };
        let likest = self.0.iter().enumerate().rev().max_by_key(likeness);
        let (back, base) = likest.map_or((0, &Value::Null), |(back, (_, base))| (back, base));
        (back, Delta::between(base, &stored(request)))
    }

    pub fn decode(
        &mut self,
        deltas: Vec<(usize, Delta)>,
    ) -> Result<Vec<Arc<ProgramRequest>>, Problem> {
        let decode = |(back, delta): (usize, Delta)| {
            let value = delta.apply(self.0.get(back).map_or(&Value::Null, |(_, base)| base))?;
            let request = match StoredRequest::deserialize(&value).ok()? {
                StoredRequest::Raw { agent, session, request } => {
                    ProgramRequest::read(&request, agent, session).ok()?
                }
                StoredRequest::Prompt(request) => request,
            };
            Some((Arc::new(request), Arc::new(value)))
        };
        let decoded = deltas.into_iter().map(decode).collect::<Option<Vec<_>>>();
        let decoded = decoded.ok_or_else(|| Problem::failed("the recording is damaged"))?;
        let requests = decoded.iter().map(|(request, _)| request.clone()).collect();
        decoded.into_iter().for_each(|request| self.0.push_front(request));
        self.0.truncate(RECENT);
        Ok(requests)
    }
}
