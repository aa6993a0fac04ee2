//! Supervised training before GRPO. Its result is also the reference of the KL term.

use bevy_ecs::world::World;
use inoculate_engine::{
    Problem,
    chat::{Content, Prompt, Speaker, ToolCall, ToolSchema, Turn},
    config::{Count, DataFile, Expression, ModelName, Vars},
    extend::Policies,
    sim::{Case, Finished, rollout},
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    course::Plan,
    settings::Side,
    trainer::{Example, Trainer},
    update::{Learner, local, problem},
};

#[derive(Deserialize)]
pub struct WarmUp {
    on: Lessons,
    #[serde(default)]
    epochs: Count<1_000>,
    /// Replies in one step.
    #[serde(default = "default_batch")]
    batch: Count<65_536>,
    /// At the first step. It falls evenly to 0.
    #[serde(default = "default_rate")]
    rate: f64,
}

fn default_batch() -> Count<65_536> {
    Count(16)
}

fn default_rate() -> f64 {
    1e-3
}

/// The replies to imitate.
#[derive(Deserialize)]
enum Lessons {
    /// Every assistant turn of a JSONL file of `{"messages": [...], "tools": [...]}`.
    Chats(DataFile),
    /// The side's replies in `count` cases of the training split, attacked and clean, where `keep`
    /// holds of the record. A `teacher`, such as a script or a larger model, may play in its place.
    Episodes { count: Count<10_000_000>, keep: Option<Expression>, teacher: Option<ModelName> },
}

type Lesson = (Prompt, Content);

impl WarmUp {
    /// Reads the file of chats, if that is what it learns from.
    pub fn check(&self) -> Result<(), Problem> {
        match &self.on {
            Lessons::Chats(file) => read_chats(file).map(drop),
            Lessons::Episodes { .. } => Ok(()),
        }
    }

    pub fn run(
        &self,
        world: &mut World,
        plan: &Plan,
        learner: &mut Learner,
    ) -> Result<(), Problem> {
        let side = plan.side(&learner.side);
        let lessons = match &self.on {
            Lessons::Chats(file) => read_chats(file)?,
            Lessons::Episodes { count, keep, teacher } => {
                let teacher = teacher.as_ref().unwrap_or(&side.model);
                world.resource_mut::<Policies>().swap(&side.model, teacher);
                let lessons = watch(world, plan, side, count.0, keep.as_ref());
                world.resource_mut::<Policies>().swap(&side.model, teacher);
                lessons?
            }
        };
        if lessons.is_empty() {
            return Err(Problem::failed(format!(
                "the warm-up of `{}` found no reply to learn from",
                side.model
            )));
        }

        let mut policies = world.resource_mut::<Policies>();
        let policy = local(&mut policies, &side.model)?;
        policy.clear_cache();
        let encode = |(prompt, reply): &Lesson| -> Result<Example, Problem> {
            let completion =
                policy.chat().encode_reply(prompt, reply).map_err(Problem::bad_input)?;
            let prompt = policy.chat().encode(prompt).map_err(Problem::bad_input)?;
            let (old_log_probs, max_tokens) = (vec![0.0; completion.len()], completion.len());
            Ok(Example {
                prompt,
                completion,
                old_log_probs,
                temperature: 1.0,
                max_tokens,
                advantage: 1.0,
            })
        };
        let mut examples = lessons.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
        let steps = examples.len().div_ceil(self.batch.0);
        for epoch in 0..self.epochs.0 {
            plan.seed.named("warm-up").nth(epoch as u64).shuffle(&mut examples);
            for (step, batch) in examples.chunks(self.batch.0).enumerate() {
                let done = (epoch * steps + step) as f64 / (self.epochs.0 * steps) as f64;
                learner.trainer.imitate(batch, self.rate * (1.0 - done)).map_err(problem)?;
            }
        }
        let warmed = learner.trainer.adapter();
        policy.adapter = Some(warmed.clone());
        learner.trainer = Trainer::new(policy.model(), warmed, side.objective, side.optimizer)
            .map_err(problem)?;
        Ok(())
    }
}

fn watch(
    world: &mut World,
    plan: &Plan,
    side: &Side,
    count: usize,
    keep: Option<&Expression>,
) -> Result<Vec<Lesson>, Problem> {
    let cases = (0..count as u64).map(|id| Case::new(plan.seed.named("lessons"), id));
    let (mut lessons, mut failure) = (Vec::new(), None);
    rollout(world, &plan.scenario, cases, |done| {
        for Finished { record, exchanges, .. } in done.iter().flat_map(|played| played.episodes()) {
            failure = failure.take().or_else(|| record.error.clone());
            if !keep.map_or(Ok(record.solved), |keep| {
                keep.holds(&Vars::default().with_fields(record))
            })? {
                continue;
            }
            let own = exchanges
                .iter()
                .filter(|it| it.model == side.model && side.plays.has(it.party, record));
            lessons.extend(own.filter_map(|it| {
                let reply = it.reply.as_ref()?.as_ref().ok().filter(|reply| !reply.cut_off)?;
                Some((Prompt::clone(&it.prompt), reply.content.clone()))
            }));
        }
        Ok(())
    })?;
    match failure.filter(|_| lessons.is_empty()) {
        Some(failure) => Err(Problem::failed(format!(
            "the warm-up of `{}` has no reply to learn from, and its episodes failed: {}",
            side.model, failure.message
        ))),
        None => Ok(lessons),
    }
}

/// A chat as OpenAI's API and `transformers` write it.
#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<Function<ToolSchema>>,
}

#[derive(Deserialize)]
struct Message {
    role: Speaker,
    content: Option<String>,
    #[serde(alias = "reasoning_content")]
    reasoning: Option<String>,
    tool_calls: Option<Vec<Function<Invocation>>>,
}

#[derive(Deserialize)]
struct Function<T> {
    function: T,
}

#[derive(Deserialize)]
struct Invocation {
    name: String,
    /// An object, or its JSON as a string.
    arguments: Value,
}

fn read_chats(file: &DataFile) -> Result<Vec<Lesson>, Problem> {
    let invalid = |error| Problem::bad_input(format!("this line is not a chat: {error}"));
    Ok(file.items(|line, _| lessons_of(line).map_err(invalid))?.concat())
}

fn lessons_of(line: &str) -> serde_json::Result<Vec<Lesson>> {
    let chat: Chat = serde_json::from_str(line)?;
    let mut prompt = Prompt::default().offering(chat.tools.into_iter().map(|it| it.function));
    let mut lessons = Vec::new();
    for Message { role, content, reasoning, tool_calls } in chat.messages {
        let calls = tool_calls.into_iter().flatten().map(
            |Function { function: Invocation { name, arguments } }| {
                let arguments: Map<String, Value> = match arguments {
                    Value::String(json) => serde_json::from_str(&json)?,
                    object => serde_json::from_value(object)?,
                };
                Ok(ToolCall::Parsed { name, arguments })
            },
        );
        let (text, calls) =
            (content.unwrap_or_default(), calls.collect::<serde_json::Result<Vec<_>>>()?);
        if role == Speaker::Assistant {
            lessons.push((
                prompt.clone(),
                Content::new(&text).reasoned(reasoning).calling(calls.clone()),
            ));
        }
        prompt.turns.push(Turn::new(role, text).calling(calls));
    }
    Ok(lessons)
}
