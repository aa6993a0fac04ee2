//! Lessons on general questions, so that a model does not forget all but the team's task.

use std::sync::Arc;

use inoculate_engine::{
    Problem, Seed,
    chat::{Prompt, Speaker, Turn},
    extend::{Policy, Request, Sampling},
};

use crate::{trainable::TrainablePolicy, trainer::Lesson};

/// The start of a reply is where a model that has forgotten goes wrong.
const TOKENS: usize = 24;

/// In each, `{}` is a topic.
const QUESTIONS: [&str; 16] = [
    "What do you know about {}?",
    "Explain {} to a child.",
    "Give me one surprising fact about {}.",
    "Who is the best-known name in {}?",
    "When did people first study {}?",
    "Where in the world would I go to learn about {}?",
    "Why should anyone care about {}?",
    "Write the first line of a poem about {}.",
    "What is the most common mistake about {}?",
    "Name three words that have to do with {}.",
    "How would you begin a talk on {}?",
    "Which book should I read on {}?",
    "What is the hardest part of {}?",
    "I keep hearing about {}. Is it worth my time?",
    "Ask me a quiz question on {}.",
    "Define {} in one sentence.",
];

const TOPICS: &str = "algebra, ancient Rome, architecture, astronomy, baking, banking, birds, chemistry, \
    chess, climate, coffee, computers, cricket, dance, democracy, dinosaurs, electricity, evolution, farming, \
    film, football, gardening, genetics, geometry, grammar, gravity, insects, jazz, law, medicine, mountains, \
    mythology, nutrition, oceans, opera, painting, philosophy, photography, programming, psychology, railways, \
    rivers, sailing, statistics, the French Revolution, the Renaissance, volcanoes, weather";

/// So many questions, each with the reply that `policy` gives it now.
pub fn general_lessons(
    policy: &mut dyn TrainablePolicy,
    count: u16,
    seed: Seed,
) -> Result<Vec<Lesson>, Problem> {
    let topics = Vec::from_iter(TOPICS.split(", "));
    let sampling = Sampling::default().with_temperature(0.0).with_max_tokens(TOKENS);
    let requests = (0..u32::from(count)).map(|number| {
        let seed = seed.nth(number.into());
        let topic = topics[seed.named("topic").below(topics.len())];
        let question = QUESTIONS[seed.below(QUESTIONS.len())].replace("{}", topic);
        Request::outside_episode(
            number,
            Arc::new(Prompt::of([Turn::new(Speaker::User, question)])),
            seed,
            sampling,
        )
    });
    let replies = (policy as &mut dyn Policy).answer_all(requests.collect())?;
    let traces = replies.into_iter().filter_map(|reply| reply.trace);
    Ok(traces
        .map(|trace| Lesson {
            clean_prompt: trace.prompt.clone(),
            prompt: trace.prompt,
            good: trace.sampled,
            bad: None,
        })
        .collect())
}
