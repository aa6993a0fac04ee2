//! A local model's side of `inoculate serve`.

use std::collections::HashMap;

use inoculate_chat::Chat;
use inoculate_core::chat::{Fault, Prompt, ReplyFormat};
use inoculate_engine::extend::{Clients, Request};
use inoculate_model::{Generated, Job, JobError, Queue};

use crate::jobs::{JobMaker, fault, reply};

/// No real text has more bytes to a token, so a longer prompt is refused without being tokenized.
const TOKEN_BYTES: usize = 16;
/// A tag that opens a call is at most this long.
const TAG_BYTES: usize = 24;

/// Turns the clients' requests into jobs, and their tokens into text.
pub struct ClientQueue<'a> {
    pub clients: &'a mut dyn Clients,
    pub jobs: JobMaker<'a>,
    pub context_length: usize,
    pub open: HashMap<usize, Request>,
    pub count: usize,
}

impl Queue for ClientQueue<'_> {
    fn take(&mut self, is_idle: bool) -> Option<Vec<(usize, Job)>> {
        let mut jobs = Vec::new();
        for request in self.clients.take(is_idle)? {
            let schemas = request.prompt.tools.iter().map(|tool| tool.parameters.to_string().len());
            let bytes = request.prompt.bytes() + schemas.sum::<usize>();
            let job = if bytes > TOKEN_BYTES * self.context_length {
                Err(Fault::Overflow(format!(
                    "a prompt of {bytes} bytes exceeds the model's context of {} tokens",
                    self.context_length
                )))
            } else {
                self.jobs.job(&request)
            };
            match job {
                Ok(job) => {
                    self.count += 1;
                    self.open.insert(self.count, request);
                    jobs.push((self.count, job));
                }
                Err(fault) => self.clients.finish((request.ticket, Err(fault))),
            }
        }
        Some(jobs)
    }

    fn progress(&mut self, number: usize, job: &Job, tokens: &[u32]) -> bool {
        let Some(request) = self.open.get(&number) else { return false };
        let is_wanted = self.clients.progress(request.ticket, &mut || {
            settled_text(self.jobs.chat, &request.prompt, job, tokens)
        });
        if !is_wanted {
            self.open.remove(&number);
        }
        is_wanted
    }

    fn finish(&mut self, number: usize, job: Job, generated: Result<Generated, JobError>) {
        let Some(request) = self.open.remove(&number) else { return };
        let answer = generated.map(|generated| reply(self.jobs.chat, &request, job, generated));
        self.clients.finish((request.ticket, answer.map_err(|error| fault(&request, &error))));
    }
}

/// The part of a reply's text that no later token can turn into a call, a stop sequence or another character.
fn settled_text(chat: &Chat, prompt: &Prompt, job: &Job, tokens: &[u32]) -> String {
    let content = chat.read_reply(prompt, &job.prompt, tokens).content;
    let mut text = content.text;
    let usual = ReplyFormat::default();
    let format = prompt.format.as_deref().unwrap_or(&usual);
    let may_be_calls = !prompt.tools.is_empty() && text.trim_start().starts_with(['{', '[', '`']);
    if may_be_calls || format.json.is_some() && text.trim_start().starts_with('`') {
        return String::new();
    }
    let longest_stop = format.stop.iter().map(String::len).max().unwrap_or(0);
    text.truncate(text.floor_char_boundary(text.len().saturating_sub(longest_stop)));
    let open_tag = text
        .rfind('<')
        .filter(|&at| text.len() - at < TAG_BYTES && !text[at..].contains(['>', ' ']));
    text.truncate(open_tag.unwrap_or(text.len()));
    text.trim_end_matches(char::REPLACEMENT_CHARACTER).trim_end().to_owned()
}
