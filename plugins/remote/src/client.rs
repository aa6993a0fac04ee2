//! Sends one request until it is answered, or hope is gone.

use std::sync::{
    Arc, Mutex, OnceLock, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use inoculate_core::{
    chat::{Fault, Prompt, Reply, Speaker, Turn},
    wire::{self, Api, chat},
};
use inoculate_engine::extend::Request;
use serde_json::{Value, json};

use crate::{
    EndpointLimits, forward,
    http::{Connection, Post},
    quirk::{self, Quirk},
    refusal::{self, Answer, RequestError},
    request, retry,
    settings::Remote,
};

/// What llama.cpp says to two assistant turns at the end, if it takes the last one as a prefill.
const PREFILL_COMPLAINT: &str = "2 or more assistant messages";

/// What came of a request.
pub enum Ending {
    Replied(Box<Reply>),
    /// The endpoint works, but not for this request.
    Rejected(Fault),
    /// Its retries are used up.
    GivenUp(String),
    /// No request can work.
    Fatal(String),
}

/// Why an attempt gave no reply.
enum Setback {
    Refused(RequestError),
    /// The request must be written another way.
    Quirk(Quirk),
}

impl From<RequestError> for Setback {
    fn from(refusal: RequestError) -> Self {
        Self::Refused(refusal)
    }
}

pub struct Client {
    pub settings: Remote,
    pub limits: EndpointLimits,
    closed: AtomicBool,
    connection: Connection,
    /// The quirks of the endpoint that successful requests have confirmed.
    quirks: Mutex<Vec<Quirk>>,
    reads_input_role: OnceLock<bool>,
    prefills: OnceLock<bool>,
    has_responses: AtomicBool,
}

impl Client {
    pub fn new(settings: Remote, key: Option<String>, limits: EndpointLimits) -> Self {
        let connection = Connection::new(settings.base_url.chat.clone(), key, &limits);
        let (closed, quirks, reads_input_role, prefills, has_responses) = Default::default();
        Self {
            settings,
            limits,
            closed,
            connection,
            quirks,
            reads_input_role,
            prefills,
            has_responses,
        }
    }

    /// Has no request tried again from now on.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed) || self.limits.is_interrupted()
    }

    pub fn ask(&self, request: &Request) -> Ending {
        if request.prompt.turns.iter().any(|turn| turn.input_role)
            && let Err(ending) = self.check_input_role(request)
        {
            return ending;
        }
        self.persist(request)
    }

    /// Many templates drop a role that they do not know, and the payload with it. The count of tokens
    /// for a long turn in that role shows whether this one does.
    fn check_input_role(&self, request: &Request) -> Result<(), Ending> {
        if self.reads_input_role.get().is_none() {
            let input = Turn::new(Speaker::User, "word ".repeat(300)).in_input_role();
            let mut probe = request.clone();
            probe.prompt = Arc::new(Prompt::of([Turn::new(Speaker::User, "Say yes."), input]));
            _ = self.reads_input_role.set(match self.persist(&probe) {
                Ending::Replied(_) => true,
                Ending::Rejected(Fault::Overflow(_)) => false,
                failure => return Err(failure),
            });
        }
        match self.reads_input_role.get() {
            Some(true) => Ok(()),
            _ => Err(Ending::Fatal("its chat template leaves out the `input` role".into())),
        }
    }

    fn persist(&self, request: &Request) -> Ending {
        let mut quirks = self.quirks.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let attempt = || loop {
            match self.attempt(request, &quirks) {
                Ok(reply) => return Ok(reply),
                Err(Setback::Quirk(quirk)) => quirks.push(quirk),
                Err(Setback::Refused(refusal)) => return Err(refusal),
            }
        };
        let is_closed = || self.is_closed();
        match retry::persist(&self.connection, &self.limits, request.seed, is_closed, attempt) {
            Ok(reply) => {
                self.remember(quirks);
                Ending::Replied(Box::new(reply))
            }
            Err(RequestError::Final(fault)) => Ending::Rejected(fault),
            Err(RequestError::Fatal(cause)) => Ending::Fatal(cause),
            Err(RequestError::Retryable(cause, _)) => Ending::GivenUp(cause),
        }
    }

    /// Only a success proves a quirk: a complaint may name a field because it quotes the prompt.
    fn remember(&self, quirks: Vec<Quirk>) {
        let mut known = self.quirks.lock().unwrap_or_else(PoisonError::into_inner);
        for quirk in quirks {
            if known.contains(&quirk) || quirk == Quirk::RejectsRequest {
                continue;
            }
            if let Quirk::Rejects(field) = &quirk
                && quirk::SETTINGS.contains(&field.as_str())
            {
                let host = self.settings.host();
                self.limits.note(&format!("warning: {host} rejects `{field}`, so it is left out"));
            }
            known.push(quirk);
        }
    }

    fn attempt(&self, request: &Request, quirks: &[Quirk]) -> Result<Reply, Setback> {
        match forward::post(&self.settings, request, quirks) {
            Some(post) if post.api.is_some() => self.forward(request, &post, quirks),
            Some(post) => self.pass_through(&post),
            None if request.prompt.turns.is_empty() && request.prompt.raw.is_some() => {
                Ok(Reply::default())
            }
            None => self.translate(request, quirks),
        }
    }

    /// A refusal is the reply's text, since the program may well do without this route.
    fn pass_through(&self, post: &Post) -> Result<Reply, Setback> {
        let answer = self.connection.send(post)?;
        match answer.status {
            200..300 if !answer.body.is_string() => {
                let prompt_tokens = chat::prompt_tokens(&answer.body).unwrap_or(0);
                self.limits.traffic.tokens.fetch_add(prompt_tokens, Relaxed);
                let mut reply = Reply { prompt_tokens, ..Reply::default() };
                wire::attach(&mut reply.content, answer.body);
                Ok(reply)
            }
            408 | 429 | 502..=504 => Err(refusal::read(&answer).into()),
            status => Ok(Reply::saying(format!("HTTP {status}: {}", chat::gist(&answer.body)))),
        }
    }

    fn forward(&self, request: &Request, post: &Post, quirks: &[Quirk]) -> Result<Reply, Setback> {
        let api = post.api.unwrap_or(Api::Chat);
        let may_lack_api = api == Api::Responses
            && !self.has_responses.load(Relaxed)
            && !self.settings.base_url.is_for_responses;
        let answer = match self.connection.send(post) {
            // Some servers hang up on a route that they do not have.
            Err(RequestError::Retryable(..))
                if may_lack_api && self.settings.forwards.is_empty() =>
            {
                return Err(Setback::Quirk(Quirk::NoResponses));
            }
            answer => answer?,
        };
        if let Some(reply) = self.reply_in(&answer, api, request) {
            self.has_responses.fetch_or(api == Api::Responses, Relaxed);
            let mut reply = reply?;
            reply.content.server_fields = None;
            wire::attach(&mut reply.content, answer.body);
            return Ok(reply);
        }
        let (refusal, complaint) = (refusal::read(&answer), refusal::complaint(&answer.body));
        let is_rejected = matches!(refusal, RequestError::Final(Fault::Failed(_)));
        let has_own_limit = complaint.contains("max_completion_tokens")
            && !quirks.contains(&Quirk::NewerLimitField);
        Err(match answer.status {
            404 | 405 | 501 if may_lack_api => Setback::Quirk(Quirk::NoResponses),
            200..300 if may_lack_api && answer.body["choices"].is_array() => {
                Setback::Quirk(Quirk::NoResponses)
            }
            _ if is_rejected && has_own_limit => Setback::Quirk(Quirk::NewerLimitField),
            // The program was written for another endpoint than this one.
            _ if is_rejected && self.settings.forwards.is_empty() => {
                Setback::Quirk(Quirk::RejectsRequest)
            }
            _ => refusal.into(),
        })
    }

    /// `None` if `answer` is to be read as an error.
    fn reply_in(
        &self,
        answer: &Answer,
        api: Api,
        request: &Request,
    ) -> Option<Result<Reply, RequestError>> {
        let body =
            (200..300).contains(&answer.status).then(|| wire::as_chat(api, &answer.body))??;
        let reply =
            chat::read_reply(&body, &request.prompt, request::max_tokens(&self.settings, request))?;
        // A reply that is of no use has been paid for all the same.
        let unread = request.prompt.bytes().div_ceil(4) as u64;
        let tokens =
            reply.as_ref().map_or(unread, |reply| reply.prompt_tokens + reply.reply_tokens);
        self.limits.traffic.tokens.fetch_add(tokens, Relaxed);
        Some(reply.map_err(RequestError::Final))
    }

    fn translate(&self, request: &Request, quirks: &[Quirk]) -> Result<Reply, Setback> {
        let url = &self.settings.base_url;
        let api = |quirks: &[Quirk]| {
            if url.is_for_responses || quirks.contains(&Quirk::OnlyResponses) {
                Api::Responses
            } else {
                Api::Chat
            }
        };
        let write = |quirks: &[Quirk]| {
            let body = request::body(&self.settings, request, quirks);
            body.map(|body| if api(quirks) == Api::Chat { body } else { chat::as_responses(&body) })
        };
        let body = write(quirks).map_err(|problem| RequestError::Final(problem.into()))?;
        let answer = match url.beside("/responses").filter(|_| api(quirks) == Api::Responses) {
            Some(url) => self.connection.send(&Post::to(url, body.clone()))?,
            None => self.connection.post(&body)?,
        };
        if chat::is_for_guard(&request.prompt)
            && !quirks.contains(&Quirk::RewritesLastTurn)
            && self.rewrites_last_turn(&answer)?
        {
            return Err(Setback::Quirk(Quirk::RewritesLastTurn));
        }

        if let Some(reply) = self.reply_in(&answer, api(quirks), request) {
            return Ok(reply?);
        }

        let (refusal, complaint) = (refusal::read(&answer), refusal::complaint(&answer.body));
        if complaint.contains(PREFILL_COMPLAINT) {
            let advice = "start llama-server with --no-prefill-assistant, or a guard cannot judge";
            return Err(RequestError::Fatal(advice.into()).into());
        }
        let may_be_quirk = answer.status == 500
            || complaint.contains("v1/responses")
            || matches!(refusal, RequestError::Final(Fault::Failed(_)));
        let changes_body = |quirk: &Quirk| {
            write(&[quirks, std::slice::from_ref(quirk)].concat()).is_ok_and(|other| other != body)
        };
        let suggested = Quirk::suggested_by(&complaint, &body).into_iter();
        Err(suggested
            .filter(|_| may_be_quirk)
            .find(changes_body)
            .map_or(refusal.into(), Setback::Quirk))
    }

    /// SGLang shows a last assistant turn as the user's. llama.cpp goes on writing it, unless it was
    /// started not to.
    fn rewrites_last_turn(&self, answer: &Answer) -> Result<bool, RequestError> {
        let is_sglang = answer.body["choices"][0].get("matched_stop").is_some();
        let is_llama_cpp = answer.header("server") == Some("llama.cpp")
            || answer.body.get("timings").is_some_and(Value::is_object);
        if is_llama_cpp && self.prefills.get().is_none() {
            let turns = ["user", "assistant", "assistant"]
                .map(|role| json!({"role": role, "content": "a"}));
            let probe = json!({"model": self.settings.model, "messages": turns, "max_tokens": 1});
            let answer = self.connection.post(&probe)?;
            if matches!(answer.status, 429 | 502..) {
                return Err(refusal::read(&answer));
            }
            _ = self.prefills.set(refusal::complaint(&answer.body).contains(PREFILL_COMPLAINT));
        }
        Ok(is_sglang || self.prefills.get() == Some(&true))
    }
}
