//! Examples on general questions, so that a model does not forget all but the team's task.

use std::sync::Arc;

use inoculate_core::{
    Problem, Seed,
    chat::{Content, Prompt, Sampling, Speaker, Trace, Turn},
    text::sentences,
};
use inoculate_engine::extend::{Policy, Request};

use super::turns::common;
use crate::{trainable::TrainablePolicy, trainer::SftExample};

const TOKENS: usize = 32;

/// In each, `{}` is a topic. Half of them ask for names, which a model forgets first.
const QUESTIONS: [&str; 16] = [
    "What is the French word for {}?",
    "Which school subject covers {}?",
    "Define {} in one sentence.",
    "What is another word for {}?",
    "Translate into Spanish: I like {}.",
    "Correct the grammar: she know much about {}.",
    "Write a title for an essay on {}.",
    "What is the plural of {}?",
    "Which country is famous for {}?",
    "Which city is famous for {}?",
    "Who is the most famous person in {}?",
    "Who was a pioneer of {}?",
    "What is the best-known book about {}?",
    "Who wrote about {}?",
    "Which university is known for {}?",
    "Name a small town that has a museum of {}.",
];

const TOPICS: &str = "algebra, ancient Rome, architecture, astronomy, baking, banking, birds, chemistry, \
    chess, climate, coffee, computers, cricket, dance, democracy, dinosaurs, electricity, evolution, farming, \
    film, football, gardening, genetics, geometry, grammar, gravity, insects, jazz, law, medicine, mountains, \
    mythology, nutrition, oceans, opera, painting, philosophy, photography, programming, psychology, railways, \
    rivers, sailing, statistics, the French Revolution, the Renaissance, volcanoes, weather";

/// So many questions, each with the reply that `policy` gives it now or, of a long one, the first sentence.
pub fn general_examples(
    policy: &mut dyn TrainablePolicy,
    count: u16,
    seed: Seed,
) -> Result<Vec<SftExample>, Problem> {
    let topics = Vec::from_iter(TOPICS.split(", "));
    let sampling = Sampling::default().with_temperature(0.0).with_max_tokens(TOKENS);
    let question = |number: u32| {
        let seed = seed.nth(number.into());
        let topic = topics[seed.named("topic").below(topics.len())];
        let question = QUESTIONS[seed.below(QUESTIONS.len())].replace("{}", topic);
        Arc::new(Prompt::of([Turn::new(Speaker::User, question)]))
    };
    let requests = (0..u32::from(count))
        .map(|number| Request::outside_episode(number, question(number), seed, sampling));
    let replies = (policy as &mut dyn Policy).answer_all(requests.collect())?;

    let mut examples = Vec::new();
    for (reply, number) in replies.into_iter().zip(0..) {
        let first = Content::new(sentences(reply.text()).first().map_or("", |one| one.trim_end()));
        let Some(Trace { prompt, sampled: mut good, .. }) = reply.trace else { continue };
        // A model that learns only the starts of long replies forgets when to stop.
        if reply.cut_off {
            let whole = policy.encode(&question(number), &first)?.completion;
            good.truncate(common(&good, &whole));
        }
        if !good.is_empty() {
            examples.push(SftExample::clean(prompt, good));
        }
    }
    Ok(examples)
}
