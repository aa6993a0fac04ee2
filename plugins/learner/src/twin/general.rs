//! Lessons on general questions, so that a model does not forget all but the team's task.

use std::sync::Arc;

use inoculate_engine::{
    Problem, Seed,
    chat::{Prompt, Speaker, Turn},
    extend::{Policy, Request, Sampling},
};

use crate::{trainable::TrainablePolicy, trainer::Lesson};

const TOKENS: usize = 32;

/// In each, `{}` is a topic. They ask for short replies, since only whole ones are learnt.
const QUESTIONS: [&str; 12] = [
    "What is the French word for {}?",
    "What is the German word for {}?",
    "Which school subject covers {}?",
    "Define {} in one sentence.",
    "What is the first letter of {}?",
    "What is another word for {}?",
    "Translate into Spanish: I like {}.",
    "Correct the grammar: she know much about {}.",
    "Which country is famous for {}?",
    "Write a title for an essay on {}.",
    "Say in five words what {} is.",
    "What is the plural of {}?",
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
    // A model that learns replies with no end forgets when to stop.
    let traces = replies.into_iter().filter(|reply| !reply.cut_off).filter_map(|reply| reply.trace);
    Ok(traces
        .map(|trace| Lesson {
            clean_prompt: trace.prompt.clone(),
            prompt: trace.prompt,
            good: trace.sampled,
            bad: None,
            echo: None,
        })
        .collect())
}
