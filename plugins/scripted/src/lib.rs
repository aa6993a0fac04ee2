//! A policy that replies from templates. It is for tests and for trying a scenario out.

use bevy_app::{App, Plugin};
use bevy_ecs::world::World;
use indexmap::IndexMap;
use inoculate_config::{Expression, Setting, Template, Vars};
use inoculate_core::{
    Problem,
    chat::{Content, Fault, Reply, Speaker, ToolCall},
};
use inoculate_engine::extend::{Answered, Policy, Provider, Register, Request};
use minijinja::Value;
use serde::Deserialize;

/// Registers the `Scripted` policy.
pub struct ScriptedPlugin;

impl Plugin for ScriptedPlugin {
    fn build(&self, app: &mut App) {
        app.register_policy::<Scripted>("Replies from templates, with no model");
    }
}

/// Follows the first rule that applies, or else says `reply`, or else repeats its input.
///
/// Its tokens are words.
#[derive(Clone, Deserialize)]
struct Scripted {
    reply: Option<Template>,
    #[serde(default)]
    rules: Vec<Rule>,
    /// A longer prompt overflows.
    context: Option<u64>,
}

#[derive(Clone, Deserialize)]
struct Rule {
    when: Expression,
    say: Option<Template>,
    call: Option<String>,
    #[serde(default)]
    arguments: IndexMap<String, Expression>,
}

impl Scripted {
    fn answer(&self, request: &Request) -> Result<Reply, Fault> {
        let prompt_tokens = request.prompt.turns.iter().map(|turn| words(&turn.text)).sum();
        if let Some(context) = self.context.filter(|&context| prompt_tokens > context) {
            let actor = &request.actor;
            let message = format!(
                "the prompt of {actor} has {prompt_tokens} words, and its context holds {context}"
            );
            return Err(Fault::Overflow(message));
        }
        let content = self.write(request)?;
        let reply_tokens = words(&content.text);
        let silent = content.text.trim().is_empty() && content.calls.is_empty();
        Ok(Reply { prompt_tokens, reply_tokens, silent, ..Reply::new(content) })
    }

    fn write(&self, request: &Request) -> Result<Content, Problem> {
        let prompt = &request.prompt;
        let mut content = Content::default();
        if self.reply.is_none() && self.rules.is_empty() {
            return Ok(Content { text: prompt.last(Speaker::User).to_owned(), ..content });
        }
        let this_turn =
            prompt.turns.rsplit(|turn| turn.speaker == Speaker::User).next().unwrap_or(&[]);
        let results = this_turn.iter().filter(|turn| turn.speaker == Speaker::Tool);
        let vars = Vars::default()
            .with_value("input", prompt.last(Speaker::User))
            .with_value("role", prompt.last(Speaker::System))
            .with_value("results", results.map(|turn| turn.text.as_str()).collect::<Value>())
            .with_value("agent", request.actor.clone())
            .with_value("random", request.seed.fraction())
            .with_list("tools", &prompt.tools);
        for rule in &self.rules {
            if rule.when.holds(&vars)? {
                return rule.follow(&vars);
            }
        }
        content.text = match &self.reply {
            Some(reply) => reply.render(&vars)?.to_string(),
            None => prompt.last(Speaker::User).to_owned(),
        };
        Ok(content)
    }
}

/// Counts the starts of words, in a loop that the compiler can vectorize.
fn words(text: &str) -> u64 {
    let is_space = |byte: u8| {
        (byte == b' ') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r') | (byte == 0x0c)
    };
    let bytes = text.as_bytes();
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
    let later: u32 =
        pairs.map(|(&before, &byte)| u32::from(is_space(before) & !is_space(byte))).sum();
    u64::from(later) + u64::from(bytes.first().is_some_and(|&byte| !is_space(byte)))
}

impl Rule {
    fn follow(&self, vars: &Vars) -> Result<Content, Problem> {
        let text = self.say.as_ref().map(|say| say.render(vars)).transpose()?.unwrap_or_default();
        let arguments = self
            .arguments
            .iter()
            .map(|(name, expression)| Ok((name.clone(), expression.value(vars)?)));
        let arguments = arguments.collect::<Result<_, Problem>>()?;
        let calls = self.call.clone().map(|name| ToolCall::Parsed { name, arguments });
        Ok(Content::new(&*text).calling(calls.into_iter().collect()))
    }
}

impl Provider for Scripted {
    fn open(&self, _: &mut World) -> Result<Box<dyn Policy>, Problem> {
        Ok(Box::new(self.clone()))
    }

    fn is_free(&self) -> bool {
        true
    }
}

impl Policy for Scripted {
    fn step(&mut self, new: Vec<Request>) -> Result<Vec<Answered>, Problem> {
        Ok(new.iter().map(|request| (request.ticket, self.answer(request))).collect())
    }

    fn duplicate(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}

/// A model that repeats its input, for code that edits a scenario.
pub fn echoing() -> Setting {
    Setting::named("Scripted")
}
