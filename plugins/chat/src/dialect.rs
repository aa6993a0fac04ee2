//! Learns how a model writes its replies by rendering small conversations with its template.
//!
//! Nothing here goes by a model's name, so a fine-tuned model with a borrowed template works too.

use inoculate_core::chat::{Prompt, REASONING_TAGS, Speaker, Tags, Turn};

use crate::{
    ChatError,
    calls::CallFormat,
    messages::Shape,
    shape::{self, ANSWER, QUESTION, render},
    tags::GEMMA_RESULT,
    template::Template,
    vocabulary::Vocabulary,
};

/// How one model writes its replies.
pub(crate) struct Dialect {
    pub shape: Shape,
    /// Whether a space stands between the prompt and the answer, as in Mistral 7B.
    pub starts_with_space: bool,
    pub thinking: Thinking,
    /// What its reasoning stands between.
    pub think: Tags,
    /// Those tags as it writes them, with their white space.
    pub around_reasoning: [String; 2],
    /// Whether the template shows a turn in the `input` role. Many drop it without a word.
    pub has_input_role: bool,
    /// The control token that the template puts after a reply.
    pub end_of_turn: Option<u32>,
    /// The one that ends a reply with calls, if that is another.
    pub end_of_calls: Option<u32>,
}

/// Whether a reply begins with a think block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thinking {
    /// Only if the model has reasoning to put in it.
    Optional,
    /// Always, even if it is empty.
    Always,
    /// The prompt has opened it already.
    Opened,
}

impl Dialect {
    pub fn probe(template: &Template, vocabulary: &Vocabulary) -> Result<Self, ChatError> {
        let question = Turn::new(Speaker::User, QUESTION);
        let mut prompt = Prompt::of([question]);
        let asked = render(template, &prompt, Shape::PLAIN, true)?;
        prompt.turns.push(Turn::new(Speaker::Assistant, ANSWER));
        let answered = render(template, &prompt, Shape::PLAIN, false)?;

        let (before, after) = (answered.split_once(ANSWER).filter(|_| asked.contains(QUESTION)))
            .ok_or_else(|| template.error("it leaves out what the messages say".into()))?;
        let is_opened = |tags: &Tags| asked.trim_end().ends_with(tags.open);
        let is_own = |tags: &Tags| is_opened(tags) || vocabulary.control_id(tags.open).is_some();
        let think = REASONING_TAGS.into_iter().find(is_own).unwrap_or(REASONING_TAGS[0]);
        let thinking = if is_opened(&think) {
            Thinking::Opened
        } else if before.strip_prefix(&asked).is_some_and(|rest| rest.contains(think.open)) {
            Thinking::Always
        } else {
            Thinking::Optional
        };
        let end_of_turn = vocabulary.leading_control(after.trim_start());
        let shape = shape::probe(template, vocabulary);
        let Tags { open, close } = think;
        let is_tight = shape.calls == CallFormat::Python || asked.ends_with(open);
        let around_reasoning = match shape.calls {
            CallFormat::Gemma => [format!("{open}thought\n"), format!("\n{close}")],
            CallFormat::Python | CallFormat::Xml if is_tight => [open.into(), close.into()],
            _ => [format!("{open}\n"), format!("\n{close}\n\n")],
        };
        let is_gemma = shape.calls == CallFormat::Gemma;
        Ok(Self {
            shape,
            around_reasoning,
            end_of_calls: if is_gemma { vocabulary.control_id(GEMMA_RESULT) } else { None },
            starts_with_space: before.strip_prefix(&asked) == Some(" "),
            thinking,
            think,
            has_input_role: has_input_role(template),
            end_of_turn,
        })
    }
}

fn has_input_role(template: &Template) -> bool {
    let shown = |second: Turn| {
        let prompt = Prompt::of([Turn::new(Speaker::User, QUESTION), second]);
        render(template, &prompt, Shape::PLAIN, true).unwrap_or_default()
    };
    let as_input = shown(Turn::new(Speaker::User, ANSWER).in_input_role());
    // Some templates show every role that they do not know as the user's or the assistant's.
    let is_distinct = |speaker| shown(Turn::new(speaker, ANSWER)) != as_input;
    as_input.contains(ANSWER) && [Speaker::User, Speaker::Assistant].into_iter().all(is_distinct)
}
